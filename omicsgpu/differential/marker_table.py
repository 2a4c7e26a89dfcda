"""Every feature's rank, effect and test, on the whole cohort."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import Classes
from omicsgpu.differential.association import Association, is_ranked_by_test, tested_values
from omicsgpu.differential.cox_model import CoxModel
from omicsgpu.differential.cox_tests import cox_tests
from omicsgpu.differential.least_squares import LeastSquares
from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.differential.splicing import SplicingTests, splicing_tests
from omicsgpu.differential.voom import (
    Trend,
    engine_for,
    false_discovery_rate,
    fit_chunk,
    fit_features,
    moderated_tests,
)
from omicsgpu.engine.source import Chunk
from omicsgpu.messages import InputError
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.primitives.criteria import CRITERIA
from omicsgpu.study.folds import Folds
from omicsgpu.study.genes import Genes
from omicsgpu.study.study import Samples
from omicsgpu.transforms.normalisation import depth_offsets, fit_on_all, normalisation_for


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """`rows` are best first; `features` are their positions. `terms` are those of the tests' model.

    Under `usage`, `genes` has a row for each gene that was tested, best first.
    """

    rows: pd.DataFrame
    features: np.ndarray
    terms: tuple[str, ...]
    trend: Trend | None
    genes: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class _Tests:
    """Of the candidates at the positions `tested`.

    Attributes:
        effects, statistics: columns of the table. One with a second axis has an entry for each contrast.
        strengths: features × contrasts, the size of the test's statistic.
    """

    tested: np.ndarray | slice
    effects: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    strengths: np.ndarray
    p: np.ndarray
    trend: Trend | None = None
    genes: pd.DataFrame | None = None


def _text_column(names: np.ndarray, positions: np.ndarray) -> pd.Series:
    """In pandas' own string type, a piece at a time, so that the names are never all Python objects at once."""
    pieces = (pd.Series(names[positions[span]].tolist()) for span in spans((len(positions), 32)))
    return pd.concat(pieces, ignore_index=True)


def _level_tests(values: Samples, features: np.ndarray, association: Association) -> _Tests:
    model = association.model
    source = values.study.source.features(features)
    if isinstance(model, CoxModel):
        cox = cox_tests(source, values.study.engine, depth_offsets(values), model)
        return _Tests(slice(None), {}, cox.columns(), cox.strength[:, None], cox.p)
    test = moderated_tests(source, values.study.engine, depth_offsets(values), model, association.chosen)
    if model.terms[0] == "value":
        effects = {"slope": test.estimates}
    else:
        effects = {"log2_fold_change": values.combine(association.sample_weights())[features]}
    statistics = {"moderated_t": test.t} | ({} if test.f is None else {"moderated_f": test.f})
    return _Tests(slice(None), effects, statistics, abs(test.t), test.p, test.trend)


def _gene_table(test: SplicingTests, exons: FeatureNames) -> pd.DataFrame:
    """`exons` are those that were tested."""
    by_p = pd.DataFrame({"gene": test.genes.codes, "p": test.p, "feature": exons.ids.astype(object)})
    # The two exons of a gene of two have the same p, but for rounding.
    by_p["p"] = by_p["p"].astype(np.float32)
    top_exons = by_p.sort_values(["gene", "p", "feature"]).drop_duplicates("gene")["feature"]
    table = pd.DataFrame(
        {
            **exons.take(test.genes.first_exons).columns(),
            "n_exons": test.genes.sizes,
            "top_exon": top_exons.to_numpy(),
            "p": test.simes_p,
            "fdr": false_discovery_rate(test.simes_p),
            "f": test.f,
            "f_p": test.f_p,
            "f_fdr": false_discovery_rate(test.f_p),
        }
    )
    return table.sort_values(["p", "f", "gene"], ascending=[True, False, True], ignore_index=True)


def _usage_tests(
    whole: Folds, names: FeatureNames, features: np.ndarray, model: LinearModel, chosen: np.ndarray
) -> _Tests:
    """diffSplice's tests, which start from the values as they were read."""
    as_read = whole.study.as_read
    assert names.genes is not None
    genes = Genes.of(names.genes[features])
    if genes.sizes.max() < 2:
        raise InputError("No gene has two exons that pass the low-count filter. Use --filter none.")
    _, values = fit_on_all(as_read, normalisation_for(as_read.source.scale, None, "tmm"))
    of_chosen = replace(model, contrasts=model.contrasts[chosen])
    estimates, trend = fit_features(
        as_read.source.features(features), as_read.engine, depth_offsets(values), of_chosen
    )
    test = splicing_tests(estimates, model.degrees_of_freedom, genes)
    table = _gene_table(test, names.take(features[test.exons]))
    effects = {"slope" if model.terms[0] == "value" else "log2_fold_change": test.fold_change}
    return _Tests(test.exons, effects, {"moderated_t": test.t}, abs(test.t), test.p, trend, table)


def _chunk_correlations(solver: LeastSquares, shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    (slopes, errors, variances) = fit_chunk(solver, None, shift, chunk)
    explained = slopes[:, 0] / errors[:, 0]
    return explained / np.sqrt(explained**2 + variances * solver.degrees_of_freedom + 1e-20)


def _correlations(values: Samples, features: np.ndarray, model: LinearModel) -> np.ndarray:
    """Pearson's with the value, once the model's other terms are taken out of both."""
    solver = LeastSquares.of(model)
    function = partial(_chunk_correlations, solver, depth_offsets(values))
    source = values.study.source.features(features)
    return np.concatenate(
        list(engine_for(solver, values.study.engine).chunks(source, function, "Correlating"))
    )


def _criteria(
    design: Design, whole: Folds, selector: GRA | DenoisedT, features: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The criteria of classes, and the AUCs: each is features × contrasts."""
    _, scores, auc, grades = GRA(selector.filter).scores(whole)
    criteria = {**dict(zip(CRITERIA, scores, strict=True)), "gra": grades}
    if isinstance(selector, DenoisedT):
        criteria["dca_t"] = selector.scores(whole, features)
    return criteria, 1 - auc if design.positive == 0 else auc


def ranked_by_strength(strengths: np.ndarray, id_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `ranked_in_turn`. Equal features tie, although their fits may differ by rounding."""
    return ranked_in_turn(strengths.round(8), id_order)


def marker_table(design: Design, whole: Folds, selector: GRA | DenoisedT) -> MarkerTable:
    """With classes, a row describes one against the rest: the positive class, or the one whose list took it."""
    study = whole.study
    has_classes = isinstance(design.outcome, Classes)
    allowed = candidates(whole, selector.filter)
    if allowed.starved:
        enough = "as many samples as the smallest class has" if has_classes else "a good part of the samples"
        raise InputError(
            f"No feature passes the low-count filter, which asks for about 10 counts in {enough}. "
            "If the values are not counts, give --scale; otherwise use --filter none."
        )
    offered = allowed.of_fold(0, study.source.n_features)

    association = Association.of(design, np.arange(whole.n_samples), study.notify)
    model = association.model
    values = tested_values(whole)
    all_names = FeatureNames.of(design.cohort)
    if study.holds_usage and isinstance(model, LinearModel):
        test = _usage_tests(whole, all_names, offered, model, association.chosen)
    else:
        test = _level_tests(values, offered, association)
    features = offered[test.tested]

    columns = dict(test.effects)
    if has_classes:
        criteria, auc = _criteria(design, whole, selector, offered)
        columns = {name: column[test.tested] for name, column in criteria.items()} | columns
        columns["auc"] = auc[test.tested]
    elif isinstance(model, LinearModel):
        columns["correlation"] = _correlations(values, features, model)
    columns |= {**test.statistics, "p": test.p, "fdr": false_discovery_rate(test.p)}

    id_order = study.source.id_order(features)
    if is_ranked_by_test(design):
        rows, contrasts = ranked_by_strength(test.strengths, id_order)
    else:
        rows, contrasts = ranked_in_turn(columns.get("dca_t", columns["gra"]), id_order)
    table = {
        "feature": _text_column(design.cohort.feature_ids, features[rows]),
        **{title: _text_column(own, features[rows]) for title, own in all_names.columns().items()},
        "rank": np.arange(1, len(rows) + 1),
    }
    if has_classes:
        table["class"] = pd.Series(
            np.array(design.classes, object)[association.chosen[contrasts]], dtype=object
        )
    # With millions of features, a second copy of the table would be most of the memory in use.
    for name, column in columns.items():
        if column.ndim == 2:
            column[:, 0] = column[rows, contrasts]
            table[name] = column[:, 0]
        else:
            column[:] = column[rows]
            table[name] = column
    return MarkerTable(pd.DataFrame(table, copy=False), features[rows], model.terms, test.trend, test.genes)
