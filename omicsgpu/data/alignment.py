"""Finding one cohort's features in another."""

from collections import Counter
from dataclasses import replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.matrix import Subset, blocks, spans
from omicsgpu.data.names import plain_id

MISSING = -1


def _unambiguous(names: list[str], taken: np.ndarray) -> dict[str, int]:
    """The positions not yet taken, by their plain IDs, where those are distinct."""
    keys = {position: plain_id(names[position]) for position in np.flatnonzero(~taken).tolist()}
    uses = Counter(keys.values())
    return {key: position for position, key in keys.items() if uses[key] == 1}


def locate(wanted: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Each wanted feature's row in the cohort; beyond its rows if all zero there; `MISSING` if it is absent.

    >>> ids = np.array(["ENSG00000000003.9", "ENSG00000000003.9_PAR_Y", "AC1.2"], object)
    >>> cohort = Cohort(np.ones((3, 1)), ids, np.array(["s"]), "log", np.ones(1))
    >>> locate(np.array(["ENSG00000000003.14_PAR_Y", "ENSG00000000003", "AC1.1"], object), cohort)
    array([ 1,  0, -1])
    """
    if np.array_equal(wanted, cohort.feature_ids):
        return np.arange(len(wanted))
    names = wanted.tolist()
    offered = [*cohort.feature_ids.tolist(), *cohort.zero_features.tolist()]
    exact = dict(zip(offered, range(len(offered)), strict=True))
    rows = np.array([exact.get(name, MISSING) for name in names], int)
    if (rows == MISSING).any():
        spare = _unambiguous(offered, np.isin(np.arange(len(offered)), rows))
        for key, position in _unambiguous(names, rows != MISSING).items():
            rows[position] = spare.get(key, MISSING)
    return rows


def gather(cohort: Cohort, rows: np.ndarray, samples: slice) -> np.ndarray:
    """Features × some samples, at rows that `locate` found."""
    values = np.zeros((len(rows), samples.stop - samples.start), cohort.values.dtype)
    order = np.argsort(rows)
    for span in spans(cohort.values.shape):
        places = order[slice(*np.searchsorted(rows[order], [span.start, span.stop]))]
        values[places] = cohort.values[span][rows[places] - span.start, samples]
    return values


def with_features(cohort: Cohort, features: np.ndarray) -> Cohort:
    """The cohort with only the features at some rising positions. Library sizes stay as they are."""
    names = FeatureNames.of(cohort).take(features)
    return replace(
        cohort,
        values=Subset(cohort.values, features=features),
        feature_ids=names.ids,
        genes=names.genes,
        symbols=names.symbols,
    )


def restricted(cohort: Cohort, features: np.ndarray) -> Cohort:
    """The cohort with only the features at some rising positions, and library sizes over those."""
    if len(features) == cohort.n_features:
        return cohort
    cohort = with_features(cohort, features)
    sizes = np.sum([block.sum(axis=0, dtype=np.float64) for block in blocks(cohort.values)], axis=0)
    return replace(cohort, library_size=sizes)
