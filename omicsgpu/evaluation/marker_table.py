"""Every feature's rank, effect and test, on the whole cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.engine.criteria import CRITERIA
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Training
from omicsgpu.methods.dca_t import DenoisedT
from omicsgpu.methods.gra import GRA, lane_classes, ranked_in_turn
from omicsgpu.methods.linear import combine
from omicsgpu.methods.linear_model import linear_model
from omicsgpu.methods.low_counts import candidates
from omicsgpu.methods.voom import Trend, false_discovery_rate, moderated_t


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """`rows` are best first; `features` are their positions. `terms` are those of the tests' linear model."""

    rows: pd.DataFrame
    features: np.ndarray
    terms: tuple[str, ...]
    trend: Trend | None


def marker_table(design: Design, whole: Training, selector: GRA | DenoisedT) -> MarkerTable:
    """Each row describes one class against the rest: the positive class, or the one whose list took the feature."""
    study = whole.study
    if candidates([whole], selector.filter).starved:
        raise InputError(
            "No feature passes the low-count filter, which asks for about 10 counts in as many samples as the "
            "smallest class has. If the values are not counts, give --scale; otherwise use --filter none."
        )
    features, scores, auc, grades = GRA(selector.filter).scores(whole)
    ranking = {"gra": grades}
    if isinstance(selector, DenoisedT):
        ranking["dca_t"] = selector.scores(whole, features)
    rows, lanes = ranked_in_turn(ranking.get("dca_t", grades), study.source.id_order(features))
    classes = np.array(lane_classes(whole.n_classes) if design.positive is None else [design.positive])
    if design.positive == 0:
        auc = 1 - auc

    # Ranks within samples have no fold change, so effects and tests are always on the log values.
    values = whole if study.unranked is None else study.unranked.everyone()
    member = whole.labels[:, None] == classes
    fold_change = combine(values, member / member.sum(axis=0) - ~member / (~member).sum(axis=0))[features]
    model = linear_model(whole.labels, design.groups, design.batches, study.notify)
    test = moderated_t(values.study.source.features(features), study.engine, values.shift, model)
    t, p = test.t[classes].T, test.p[classes].T
    by_lane = {
        **dict(zip(CRITERIA, scores, strict=True)),
        **ranking,
        "log2_fold_change": fold_change,
        "auc": auc,
        "moderated_t": t,
        "p": p,
        "fdr": false_discovery_rate(p),
    }
    names = {
        "feature": design.cohort.feature_ids[features[rows]],
        "rank": np.arange(1, len(rows) + 1),
        "class": np.array(design.classes, object)[classes[lanes]],
    }
    table = pd.DataFrame(names | {name: column[rows, lanes] for name, column in by_lane.items()})
    return MarkerTable(table, features[rows], model.terms, test.trend)
