"""Every feature's rank, effect and test, on the whole cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.matrix import spans
from omicsgpu.differential.linear_model import linear_model
from omicsgpu.differential.voom import Trend, false_discovery_rate, moderated_tests
from omicsgpu.messages import InputError
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.primitives.criteria import CRITERIA
from omicsgpu.study.folds import Folds
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.normalisation import depth_offsets, new_samples


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """`rows` are best first; `features` are their positions. `terms` are those of the tests' linear model."""

    rows: pd.DataFrame
    features: np.ndarray
    terms: tuple[str, ...]
    trend: Trend | None


def _text_column(names: np.ndarray, positions: np.ndarray) -> pd.Series:
    """In pandas' own string type, a piece at a time, so that the names are never all Python objects at once."""
    pieces = (pd.Series(names[positions[span]].tolist()) for span in spans((len(positions), 32)))
    return pd.concat(pieces, ignore_index=True)


def marker_table(design: Design, whole: Folds, selector: GRA | DenoisedT) -> MarkerTable:
    """Each row describes one class against the rest: the positive class, or the one whose list took the feature."""
    study = whole.study
    allowed = candidates(whole, selector.filter)
    if allowed.starved:
        raise InputError(
            "No feature passes the low-count filter, which asks for about 10 counts in as many samples as the "
            "smallest class has. If the values are not counts, give --scale; otherwise use --filter none."
        )
    features = allowed.of_fold(0, study.source.n_features)
    classes = np.array(contrast_classes(whole.n_classes) if design.positive is None else [design.positive])

    # Ranks within samples have no fold change, so effects and tests are always on the log values.
    values = uncentred(whole.samples()) if study.unranked is None else new_samples(study.unranked)
    model = linear_model(design.labels, design.groups, design.batches, study.notify)
    test = moderated_tests(
        values.study.source.features(features), study.engine, depth_offsets(values), model, classes
    )
    fold_change = values.combine(model.sample_weights(model.contrasts[classes]))[features]

    _, scores, auc, grades = GRA(selector.filter).scores(whole)
    columns = {
        **dict(zip(CRITERIA, scores, strict=True)),
        "gra": grades,
        **({"dca_t": selector.scores(whole, features)} if isinstance(selector, DenoisedT) else {}),
        "log2_fold_change": fold_change,
        "auc": 1 - auc if design.positive == 0 else auc,
        "moderated_t": test.t,
    }
    of_feature = {"moderated_f": test.f, "p": test.p, "fdr": false_discovery_rate(test.p)}
    rows, contrasts = ranked_in_turn(columns.get("dca_t", grades), study.source.id_order(features))
    # With millions of features, a second copy of the table would be most of the memory in use.
    for column in columns.values():
        column[:, 0] = column[rows, contrasts]
    names = {
        "feature": _text_column(design.cohort.feature_ids, features[rows]),
        "rank": np.arange(1, len(rows) + 1),
        "class": pd.Series(np.array(design.classes, object)[classes[contrasts]], dtype=object),
    }
    of_contrast = {name: column[:, 0] for name, column in columns.items()}
    tests = {name: column[rows] for name, column in of_feature.items() if column is not None}
    table = pd.DataFrame(names | of_contrast | tests, copy=False)
    return MarkerTable(table, features[rows], model.terms, test.trend)
