"""What the figures of samples and markers draw."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.naive_bayes import GaussianNB

import omicsgpu as og
from omicsgpu.data.names import texts
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation import exhibits
from omicsgpu.report import marker_figures
from tests.cohorts import cohort, frames, mean, read

QUICK = {"folds": 2, "repeats": 1}


def points(axes):
    """All that the axes draw as points, sorted."""
    drawn = np.concatenate([line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"])
    return drawn[np.lexsort(drawn.T)]


@pytest.fixture(scope="module")
def exons():
    """Twelve exons a gene, in no order. Only exon 10 of the first gene, ALPHA, differs; three samples are normal."""
    values, sheet = frames(30, 48, effect=0)
    sheet["label"] = ["normal"] * 3 + ["tumor"] * 27
    values.columns = [f"G{place // 12}:E{place % 12 + 1}" for place in range(48)]
    values.loc[values.index[3:], "G0:E10"] += 9
    values = values.sample(frac=1, axis=1, random_state=0)
    data = read(values, sheet)
    genes = texts(name[:2] for name in data.feature_ids)
    data = replace(data, genes=genes, symbols=texts("ALPHA" if gene == "G0" else "" for gene in genes))
    result = og.markers(data, panel_sizes=[], **QUICK)
    return values, result, result.figures()


@pytest.mark.parametrize("method", ["svm", GaussianNB()])
def test_the_pca_is_scikit_learns_before_the_batches_are_centred(method):
    values, sheet = frames()
    sheet["batch"] = ["a", "b"] * 20
    values.iloc[::2] += np.linspace(-2, 2, 300)
    figures = og.evaluate(read(values, sheet), methods=method, **QUICK).figures()
    reference = PCA(2, svd_solver="full").fit(values)
    [axes] = figures["pca-batches"].axes
    expected = np.abs(reference.transform(values))
    np.testing.assert_allclose(np.abs(axes.lines[0].get_xydata()), expected[::2], atol=1e-8)
    np.testing.assert_allclose(points(axes), points(figures["pca"].axes[0]))
    assert f"{reference.explained_variance_ratio_[0]:.1%}" in axes.get_xlabel()


def test_without_a_gram_matrix_the_pca_takes_the_same_few_features_in_any_order_and_no_pass(monkeypatch):
    monkeypatch.setattr(exhibits, "_MAP_VALUES", 0)
    monkeypatch.setattr(exhibits, "_MAP_LEAST_FEATURES", 50)
    values, sheet = frames()
    assert og.evaluate(read(values, sheet), methods="svm", **QUICK).exhibits.sample_map.n_features == 300
    summarise = Engine.summarise

    def refusing_grams(engine, source, summaries, *more):
        assert exhibits.GramSummary() not in summaries
        return summarise(engine, source, summaries, *more)

    monkeypatch.setattr(Engine, "summarise", refusing_grams)
    first, second = (
        og.evaluate(read(own, sheet), methods=GaussianNB(), **QUICK).exhibits.sample_map
        for own in (values, values.iloc[::-1, ::-1])
    )
    assert first.n_features == 50
    np.testing.assert_allclose(first.components(4)[0], second.components(4)[0], atol=1e-8)


def test_the_rocs_legend_has_the_tables_auc():
    result = og.evaluate(cohort(effect=0.4), methods=["svm", "auto"], **QUICK)
    legend = [text.get_text() for text in result.figures()["roc"].legends[0].get_texts()]
    assert legend == [f"{name} (AUC {mean(result, name, 'auc'):.3f})" for name in ("svm", "auto")]


def test_the_exon_profile_has_the_best_markers_gene_in_natural_order(exons):
    values, _, figures = exons
    [axes] = figures["exon-profile"].axes
    names = [f"G0:E{number}" for number in range(1, 13)]
    assert [label.get_text() for label in axes.get_xticklabels()] == names
    normal, tumor = (line.get_ydata() for line in axes.lines)
    np.testing.assert_allclose(normal, values[names][:3].mean())
    np.testing.assert_allclose(tumor, values[names][3:].mean())
    assert axes.patches[0].get_x() == 8.5


def test_a_long_gene_is_cut_around_its_marker_and_ranks_give_way_to_log_values(monkeypatch):
    monkeypatch.setattr(exhibits, "_MOST_EXONS", 4)
    values, sheet = frames(20, 40, effect=0)
    values.iloc[:, 39] += np.repeat([-9, 9], 10)
    data = replace(read(values, sheet), genes=texts(["G"] * 40))
    gene = og.markers(data, normalize="rank", panel_sizes=[], **QUICK).exhibits.gene
    assert (gene.gene, gene.marker, gene.n_exons) == ("G", 3, 40)
    np.testing.assert_allclose(gene.exons.values, values.iloc[:, 36:])
    assert og.markers(replace(data, genes=data.feature_ids), panel_sizes=[], **QUICK).exhibits.gene is None


def test_symbols_name_the_markers(exons):
    _, result, figures = exons
    title = "ALPHA (G0:E10)"
    assert result._page().answer.startswith(title)
    assert figures["marker-values"].axes[0].get_title() == title
    assert figures["heat-map"].axes[0].get_yticklabels()[0].get_text() == title
    [named] = [text for text in figures["volcano"].axes[0].texts if text.get_text() == title]
    best = result.markers.iloc[0]
    assert named.xy == pytest.approx((best["log2_fold_change"], -np.log10(best["p"])))


def test_each_markers_values_are_drawn_in_their_classes_rows(exons):
    values, _, figures = exons
    drawn = points(figures["marker-values"].axes[0])
    np.testing.assert_allclose(np.sort(drawn[drawn[:, 1] < 0.5, 0]), np.sort(values["G0:E10"][:3]))
    np.testing.assert_allclose(np.sort(drawn[drawn[:, 1] > 0.5, 0]), np.sort(values["G0:E10"][3:]))


def test_a_classs_width_in_the_heat_map_follows_its_size(exons):
    normal, tumor = (np.diff(image.get_extent()[:2]) for image in exons[2]["heat-map"].axes[0].images)
    assert tumor / normal == pytest.approx(9)


@pytest.mark.parametrize(
    ("method", "classifier"), [("panel", "linear classifier"), ("gra-gp", "Gaussian process")]
)
def test_the_smallest_good_panel_is_named_ringed_and_listed(method, classifier):
    result = og.markers(cohort(effect=0.8), method=method, panel_sizes=[1, 4, 8], **QUICK)
    [row] = result.panels.query("smallest").to_dict("records")
    page = result._page()
    chart, table, prose = page.sections["Panel size"]
    assert row["size"] > 1 and page.answer.endswith(f"of the best is {row['size']}.")
    assert points(chart.figure.axes[0])[0] == pytest.approx([np.log(row["size"]), row["balanced_accuracy"]])
    assert classifier in table.caption
    assert all(name in prose.text for name in row["features"].split(", "))


def test_a_thinned_volcano_keeps_its_edges():
    changes, heights = np.random.default_rng(0).standard_normal((2, 200_000))
    rows = marker_figures._volcano_rows(changes, heights)
    assert len(rows) <= marker_figures.VOLCANO_POINTS
    assert {*np.flatnonzero(heights > 2.5), *np.flatnonzero(np.abs(changes) > 2.5)} <= set(rows)
