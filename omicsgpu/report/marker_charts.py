"""The charts of the best features, on the page of `markers`."""

import numpy as np
import pandas as pd

from omicsgpu.data.outcome import Values
from omicsgpu.evaluation.exhibits import GeneProfile, MarkerExhibits
from omicsgpu.messages import counted
from omicsgpu.report import feature_figures, marker_figures
from omicsgpu.report.feature_figures import HEAT_MAP_SAMPLES, SCATTER_SAMPLES
from omicsgpu.report.marker_figures import STRIP_SAMPLES
from omicsgpu.report.marker_wording import MarkerWording
from omicsgpu.report.outcome_marker_figures import FOREST_LIMIT, against_value, forest
from omicsgpu.report.page import Block, Chart

FDR = 0.05
_MOST_NAMED = 10
_CHOSEN_HERE = (
    "These features were chosen on these very samples, so the classes may look more distinct than they are."
)
_FOREST_ROWS = 20


def _volcano(features: pd.DataFrame, titles: np.ndarray, words: MarkerWording) -> Chart:
    named = titles[: min(words.settings["top"], _MOST_NAMED)]
    cut_off = ""
    if words.kind == "survival":
        # A feature with a few wild values can have any ratio, and would squeeze the others together.
        ratios = features["hazard_ratio_per_sd"].to_numpy()
        logs = np.log2(ratios.clip(1 / FOREST_LIMIT, FOREST_LIMIT))
        edge = min(np.log2(FOREST_LIMIT), 2 * abs(logs[: len(named)]).max())
        changes = logs.clip(-edge, edge)
        if abs(logs).max() >= edge:
            cut_off = f" Ratios beyond {2**edge:.2g}-fold are drawn at the edge."
        effect = "log2 hazard ratio per standard deviation"
        side = "go with earlier events"
    elif words.kind == "value":
        changes = features["slope"].to_numpy()
        effect = "Slope"
        side = f"rise with {words.column}"
    else:
        changes = features["log2_fold_change"].to_numpy()
        effect = "log2 fold change"
        side = (
            f"are higher in {words.about['cohort']['positive'] or 'the class that it marks'} than in the rest"
        )
    caption = (
        f"Each point is a tested feature; those to the right {side}. p comes from the {words.test}. The top "
        f"{len(named)} by rank are named{'' if words.is_ranked_by_test else ', and need not have the smallest p'}."
    )
    caption += cut_off
    if len(features) > marker_figures.VOLCANO_POINTS:
        caption += " The crowded middle is thinned."
    return Chart(
        "volcano", "Volcano plot", caption, marker_figures.volcano(features, changes, effect, named, FDR)
    )


def _forest(features: pd.DataFrame, exhibits: MarkerExhibits, words: MarkerWording) -> Chart:
    titles = exhibits.profiles.names[: min(words.settings["top"], _FOREST_ROWS)]
    caption = (
        f"The top {counted(len(titles), 'feature')}, each in a Cox model of its own{words.allowing}. Lines are 95% "
        f"intervals, cut off at {FOREST_LIMIT}-fold. These features were chosen on these very samples, so their "
        "ratios are likely to be nearer 1 in new patients."
    )
    return Chart("hazard-ratios", "Hazard ratios", caption, forest(features, titles))


def _against_value(exhibits: MarkerExhibits, values: np.ndarray, words: MarkerWording) -> Chart:
    n_shown = min(len(exhibits.profiles.names), words.settings["top"], _MOST_NAMED)
    caption = (
        f"The top {counted(n_shown, 'feature')}. Points are samples, and the line is their plain least-squares fit."
        f"{' Each batch was centred.' if words.centred else ''} These features were chosen on these very samples, "
        "so the trends may look stronger than they are."
    )
    if len(values) > STRIP_SAMPLES:
        caption += f" {STRIP_SAMPLES:,} of the samples are drawn."
    figure = against_value(exhibits.profiles, n_shown, values, words.column, words.unit)
    return Chart("marker-values", f"Each marker against {words.column}", caption, figure)


def _exon_profile(gene: GeneProfile | None, words: MarkerWording) -> Chart | None:
    if gene is None:
        return None
    n_shown = len(gene.exons.names)
    caption = (
        "The best marker's gene, with its exons in the order of their IDs and the marker shaded. Lines are the "
        "classes' means, and bands their middle halves. Parallel lines mean that the whole gene changes in level; "
        "an exon that departs from them is used differently."
    )
    if n_shown < gene.n_exons:
        caption += f" Of {gene.n_exons:,} exons, the {n_shown} nearest the marker are shown."
    figure = marker_figures.exon_profile(gene, list(words.about["cohort"]["classes"]), words.log_unit)
    return Chart("exon-profile", f"The exons of {gene.gene}", caption, figure)


def _by_class(exhibits: MarkerExhibits, words: MarkerWording) -> list[Block]:
    profiles = exhibits.profiles
    classes = list(words.about["cohort"]["classes"])
    centred = " Each batch was centred." if words.centred else ""

    def thinned(limit: int) -> str:
        return (
            f" At most {limit // len(classes):,} samples of a class are drawn."
            if len(profiles.labels) > limit
            else ""
        )

    n_strips = min(len(profiles.names), words.settings["top"], _MOST_NAMED)
    blocks: list[Block] = [
        Chart(
            "marker-values",
            "Each marker's values by class",
            f"The top {counted(n_strips, 'feature')}. Points are samples; a box spans its class's middle half, with "
            f"a line at the median.{centred} {_CHOSEN_HERE}{thinned(STRIP_SAMPLES)}",
            marker_figures.values_by_class(profiles, n_strips, classes, words.unit),
        ),
        _exon_profile(exhibits.gene, words),
        Chart(
            "heat-map",
            "Heat map",
            f"Rows are the top {counted(len(profiles.names), 'feature')}, best first, each standardised; columns are "
            "samples, and a class's width follows its size. Red is above the feature's mean and blue below."
            f"{centred}{thinned(HEAT_MAP_SAMPLES)}",
            feature_figures.heat_map(profiles, classes),
        ),
    ]
    if len(profiles.names) >= 3:
        caption = f"Each point is a sample; axes are in {words.unit}, not denoised. {_CHOSEN_HERE}"
        figure = feature_figures.top_three(profiles, classes)
        blocks.append(Chart("top-three", "The top three markers", caption + thinned(SCATTER_SAMPLES), figure))
    return blocks


def _profiles(features: pd.DataFrame, exhibits: MarkerExhibits, words: MarkerWording) -> list[Block]:
    if isinstance(exhibits.outcome, Values):
        return [_against_value(exhibits, exhibits.outcome.values, words)]
    return [_forest(features, exhibits, words)] if words.kind == "survival" else _by_class(exhibits, words)


def _mean_variance(exhibits: MarkerExhibits) -> Chart | None:
    if exhibits.trend is None:
        return None
    caption = (
        f"Each point is one of {counted(len(exhibits.trend.means), 'tested feature')}. The line gives each count "
        "its weight in the moderated t test. It usually falls from left to right; a rise at the far left "
        "suggests that features with very low counts remain."
    )
    figure = feature_figures.mean_variance(exhibits.trend)
    return Chart("mean-variance", "voom's mean-variance trend", caption, figure)


def marker_charts(features: pd.DataFrame, exhibits: MarkerExhibits, words: MarkerWording) -> list[Block]:
    volcano = _volcano(features, exhibits.profiles.names, words)
    return [volcano, *_profiles(features, exhibits, words), _mean_variance(exhibits)]
