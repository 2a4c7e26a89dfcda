"""Every feature's rank, effect and test, on the whole cohort."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.matrix import spans
from omicsgpu.differential.linear_model import LinearModel, linear_model
from omicsgpu.differential.splicing import SplicingTests, splicing_tests
from omicsgpu.differential.voom import Trend, false_discovery_rate, fit_features, moderated_tests
from omicsgpu.messages import InputError
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.primitives.criteria import CRITERIA
from omicsgpu.study.folds import Folds
from omicsgpu.study.genes import Genes
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.normalisation import depth_offsets, fit_on_all, new_samples, normalisation_for


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """`rows` are best first; `features` are their positions. `terms` are those of the tests' linear model.

    Under `usage`, `genes` has a row for each gene that was tested, best first.
    """

    rows: pd.DataFrame
    features: np.ndarray
    terms: tuple[str, ...]
    trend: Trend | None
    genes: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class _Tests:
    """Of the candidates at the positions `tested`. `fold_change` and `t` have a column for each contrast."""

    tested: np.ndarray | slice
    fold_change: np.ndarray
    t: np.ndarray
    f: np.ndarray | None
    p: np.ndarray
    trend: Trend | None
    genes: pd.DataFrame | None = None


def _text_column(names: np.ndarray, positions: np.ndarray) -> pd.Series:
    """In pandas' own string type, a piece at a time, so that the names are never all Python objects at once."""
    pieces = (pd.Series(names[positions[span]].tolist()) for span in spans((len(positions), 32)))
    return pd.concat(pieces, ignore_index=True)


def _level_tests(whole: Folds, features: np.ndarray, model: LinearModel, classes: np.ndarray) -> _Tests:
    study = whole.study
    # Ranks within samples have no fold change, so effects and tests are always on the log values.
    values = uncentred(whole.samples()) if study.unranked is None else new_samples(study.unranked)
    test = moderated_tests(
        values.study.source.features(features), study.engine, depth_offsets(values), model, classes
    )
    fold_change = values.combine(model.sample_weights(model.contrasts[classes]))[features]
    return _Tests(slice(None), fold_change, test.t, test.f, test.p, test.trend)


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
    whole: Folds, names: FeatureNames, features: np.ndarray, model: LinearModel, classes: np.ndarray
) -> _Tests:
    """diffSplice's tests, which start from the values as they were read."""
    as_read = whole.study.as_read
    assert names.genes is not None
    genes = Genes.of(names.genes[features])
    if genes.sizes.max() < 2:
        raise InputError("No gene has two exons that pass the low-count filter. Use --filter none.")
    _, values = fit_on_all(as_read, normalisation_for(as_read.source.scale, None, "tmm"))
    of_classes = replace(model, contrasts=model.contrasts[classes])
    estimates, trend = fit_features(
        as_read.source.features(features), as_read.engine, depth_offsets(values), of_classes
    )
    test = splicing_tests(estimates, model.degrees_of_freedom, genes)
    table = _gene_table(test, names.take(features[test.exons]))
    return _Tests(test.exons, test.fold_change, test.t, None, test.p, trend, table)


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

    model = linear_model(design.labels, design.groups, design.batches, study.notify)
    all_names = FeatureNames.of(design.cohort)
    if study.holds_usage:
        test = _usage_tests(whole, all_names, features, model, classes)
    else:
        test = _level_tests(whole, features, model, classes)

    _, scores, auc, grades = GRA(selector.filter).scores(whole)
    ranking = {**dict(zip(CRITERIA, scores, strict=True)), "gra": grades}
    if isinstance(selector, DenoisedT):
        ranking["dca_t"] = selector.scores(whole, features)
    features = features[test.tested]
    columns = {
        **{name: column[test.tested] for name, column in ranking.items()},
        "log2_fold_change": test.fold_change,
        "auc": (1 - auc if design.positive == 0 else auc)[test.tested],
        "moderated_t": test.t,
    }
    of_feature = {"moderated_f": test.f, "p": test.p, "fdr": false_discovery_rate(test.p)}
    rows, contrasts = ranked_in_turn(columns.get("dca_t", columns["gra"]), study.source.id_order(features))
    # With millions of features, a second copy of the table would be most of the memory in use.
    for column in columns.values():
        column[:, 0] = column[rows, contrasts]
    names = {
        "feature": _text_column(design.cohort.feature_ids, features[rows]),
        **{title: _text_column(own, features[rows]) for title, own in all_names.columns().items()},
        "rank": np.arange(1, len(rows) + 1),
        "class": pd.Series(np.array(design.classes, object)[classes[contrasts]], dtype=object),
    }
    of_contrast = {name: column[:, 0] for name, column in columns.items()}
    tests = {name: column[rows] for name, column in of_feature.items() if column is not None}
    table = pd.DataFrame(names | of_contrast | tests, copy=False)
    return MarkerTable(table, features[rows], model.terms, test.trend, test.genes)
