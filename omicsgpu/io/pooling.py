"""Joining studies on the features that they share, and on one scale."""

from dataclasses import replace

import numpy as np

from omicsgpu.data.alignment import MISSING, locate
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import BLOCK_VALUES, Matrix, Spool, Subset, blocks, spans
from omicsgpu.data.names import texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.plates import rows_in_order
from omicsgpu.io.studies import NamedCohort
from omicsgpu.io.table import Findings
from omicsgpu.messages import InputError, counted, listing

_FEWEST_SHARED = 10
_LEAST_SHARE = 0.01
_COUNTABLE = 10
"""Reads, in a sample of its study's median depth."""
_LEAST_COUNTED = 0.25
_PIECE_VALUES = 4 * BLOCK_VALUES


def pooled_values(studies: list[NamedCohort], options: ReadOptions, findings: Findings) -> Cohort:
    """The studies side by side, with no sheet yet. Their sample IDs may repeat."""
    cohorts = [study.cohort for study in studies]
    names, rows = _shared_features(studies)
    scales = {cohort.scale for cohort in cohorts}
    scale = cohorts[0].scale if len(scales) == 1 else "log"
    _report_join(studies, len(names), scale, findings)

    is_zero = np.all([own >= cohort.n_features for own, cohort in zip(rows, cohorts, strict=True)], axis=0)
    is_kept = ~is_zero
    if len(scales) > 1 and (known := options.get("known_features")) is not None:
        # A model's library sizes are taken over its own features, and it needs them all.
        is_known = np.isin(rows[0], locate(texts(known), cohorts[0]))
        if is_known.any():
            is_kept &= is_known
    elif len(scales) > 1:
        is_kept &= _countable(studies, rows, is_kept, findings)
    rows = rows[:, is_kept]
    sizes = [_totals(cohort, own) for cohort, own in zip(cohorts, rows, strict=True)]
    _require_counts(studies, sizes)

    values = Spool(sum(cohort.n_samples for cohort in cohorts))
    for span in spans((rows.shape[1], values.shape[1]), _PIECE_VALUES):
        pieces = [_values_at(cohort, own[span]) for cohort, own in zip(cohorts, rows, strict=True)]
        if len(scales) > 1:
            pieces = list(map(_logs, pieces, (cohort.scale for cohort in cohorts), sizes))
        values.append(np.hstack(pieces))
    pooled = Cohort(
        values=values,
        feature_ids=names[is_kept],
        sample_ids=np.concatenate([cohort.sample_ids for cohort in cohorts]),
        scale=scale,
        library_size=np.concatenate(sizes) if len(scales) == 1 else _sums(values),
        zero_features=texts(sorted(names[is_zero])),
        denoised=any(cohort.denoised for cohort in cohorts),
        has_missing=any(cohort.has_missing for cohort in cohorts),
    )
    return replace(
        pooled,
        genes=_first_known([cohort.genes for cohort in cohorts], rows),
        symbols=_first_known([cohort.symbols for cohort in cohorts], rows),
    )


def _n_measured(cohort: Cohort) -> int:
    return cohort.n_features + len(cohort.zero_features)


def _shared_features(studies: list[NamedCohort]) -> tuple[np.ndarray, np.ndarray]:
    """Their names, as the first study spells them, and studies × features: their rows, as `locate` gives them."""
    first = studies[0].cohort
    names = texts([*first.feature_ids.tolist(), *first.zero_features.tolist()])
    rows = np.array([locate(names, study.cohort) for study in studies])
    is_shared = (rows != MISSING).all(axis=0)
    fewest = min(_n_measured(study.cohort) for study in studies)
    if is_shared.sum() < max(min(_FEWEST_SHARED, fewest / 2), _LEAST_SHARE * fewest):
        spellings = "; ".join(
            f"{study.source} has {listing(study.cohort.feature_ids, 3)}" for study in studies[:5]
        )
        raise InputError(
            f"The matrices share {counted(int(is_shared.sum()), 'feature')}, too few to pool them: {spellings}. "
            "Give them the same kind of IDs, or see --feature-column."
        )
    return names[is_shared], rows[:, is_shared]


def _report_join(studies: list[NamedCohort], n_shared: int, scale: str, findings: Findings) -> None:
    each = []
    for name, _, cohort in studies:
        n_lost = _n_measured(cohort) - n_shared
        samples = counted(cohort.n_samples, "sample")
        each.append(f"{name} ({samples}, {cohort.scale}, {counted(n_lost, 'feature')} lost)")
        if n_lost:
            findings.dropped.append(f"{counted(n_lost, 'feature')} of {name} that another matrix lacks")
    shared = counted(n_shared, "shared feature")
    findings.notices.append(f"Joined {len(studies)} matrices on {shared}: {'; '.join(each)}.")
    findings.facts["format"] = f"{len(studies)} matrices, joined"
    findings.facts["scale"] = f"{scale}, as in every matrix"
    if any(study.cohort.scale != scale for study in studies):
        findings.facts["scale"] = f"log, from {', '.join(study.cohort.scale for study in studies)}"
        findings.notices.append(
            "The scales differ, so each sample was brought to logs, and counts to log-CPM."
        )


def _values_at(cohort: Cohort, rows: np.ndarray) -> np.ndarray:
    """Rows beyond the cohort's own are those of its features that are all zero."""
    values = np.zeros((len(rows), cohort.n_samples), cohort.values.dtype)
    is_held = rows < cohort.n_features
    values[is_held] = rows_in_order(cohort.values, rows[is_held])
    return values


def _sums(values: Matrix) -> np.ndarray:
    return np.sum([np.nansum(block, axis=0, dtype=np.float64) for block in blocks(values)], axis=0)


def _totals(cohort: Cohort, rows: np.ndarray) -> np.ndarray:
    held = np.sort(rows[rows < cohort.n_features])
    return _sums(Subset(cohort.values, features=held)) if len(held) else np.zeros(cohort.n_samples)


def _countable(
    studies: list[NamedCohort], rows: np.ndarray, is_kept: np.ndarray, findings: Findings
) -> np.ndarray:
    """Which features each study of counts has enough reads of. The log of a low count tells the sample's depth."""
    is_countable = np.ones(rows.shape[1], bool)
    for (_, _, cohort), own in zip(studies, rows, strict=True):
        if cohort.scale == "counts":
            least = _COUNTABLE * cohort.library_size / np.median(cohort.library_size)
            shares = [(block >= least).mean(axis=1) for block in blocks(cohort.values)]
            is_countable &= (
                np.concatenate([*shares, np.zeros(len(cohort.zero_features))])[own] >= _LEAST_COUNTED
            )
    if not (is_countable & is_kept).any():
        raise InputError(
            "The counts of all shared features are too low to be set beside other values. Check --scale."
        )
    if n_low := int((is_kept & ~is_countable).sum()):
        findings.leave_out(f"{counted(n_low, 'shared feature')} with counts too low for logs")
    return is_countable


def _require_counts(studies: list[NamedCohort], sizes: list[np.ndarray]) -> None:
    for (_, source, cohort), own in zip(studies, sizes, strict=True):
        if cohort.scale != "log" and (empty := sorted(cohort.sample_ids[own == 0])):
            raise InputError(
                f"{source} has {counted(len(empty), 'sample')} with nothing but zeros in the shared features: "
                f"{listing(empty)}. Remove them from the matrix or the sheet."
            )


def _logs(values: np.ndarray, scale: str, library_size: np.ndarray) -> np.ndarray:
    """The logs that a model makes of a new sample, so that it can score one from any of the studies."""
    values = values.astype(np.float64)
    if scale == "counts":
        return np.log2((values + 0.5) / (library_size + 1) * 1e6)
    return np.log2(values + 1) if scale == "linear" else values


def _first_known(columns: list[np.ndarray | None], rows: np.ndarray) -> np.ndarray | None:
    """Each feature's gene or symbol, from the first study that has one."""
    known = np.full(rows.shape[1], "", object)
    for column, own in zip(columns, rows, strict=True):
        if column is not None:
            is_filled = (known == "") & (own < len(column))
            known[is_filled] = column[own[is_filled]]
    return known if any(known) else None
