"""The page of `markers`."""

import numpy as np
import pandas as pd

from omicsgpu.data.outcome import Values
from omicsgpu.evaluation.exhibits import GeneProfile, MarkerExhibits
from omicsgpu.evaluation.scoring import SCORINGS
from omicsgpu.messages import counted
from omicsgpu.report import common, feature_figures, marker_figures, shared_charts
from omicsgpu.report.common import CONFOUNDED, MOST_ROWS, percent
from omicsgpu.report.feature_figures import HEAT_MAP_SAMPLES, SCATTER_SAMPLES
from omicsgpu.report.marker_figures import STRIP_SAMPLES
from omicsgpu.report.marker_wording import METRIC_TITLES, MarkerWording
from omicsgpu.report.outcome_marker_figures import FOREST_LIMIT, against_value, forest
from omicsgpu.report.page import Block, Cell, Chart, Page, Prose, Table, cut_short, interval, number
from omicsgpu.report.wording import About, Step, Wording, joined

_FDR = 0.05
_MOST_NAMED = 10
_CHOSEN_HERE = (
    "These features were chosen on these very samples, so the classes may look more distinct than they are."
)
_FOREST_ROWS = 20


def _scores(row: pd.Series, metric: str) -> tuple[float, float, float]:
    return row[metric], row[f"{metric}_low"], row[f"{metric}_high"]


def _smallest(panels: pd.DataFrame) -> pd.Series:
    return panels[panels["smallest"]].iloc[0]


def _held_out(row: pd.Series, words: MarkerWording) -> str:
    """A panel's headline metric."""
    if words.kind == "classes":
        return f"balanced accuracy of {percent(*_scores(row, 'balanced_accuracy'))}"
    mean, low, high = map(number, _scores(row, SCORINGS[words.kind].headline))
    return f"{'R²' if words.kind == 'value' else 'concordance'} of {mean} (95% interval {low} to {high})"


def _answer(features: pd.DataFrame, titles: np.ndarray, panels: pd.DataFrame, words: MarkerWording) -> str:
    best = titles[: min(3, words.settings["top"])].tolist()
    found = (features["fdr"] < _FDR).sum()
    covariates = words.about["cohort"]["covariates"]
    answer = (
        f"{joined(best)} {'rank' if len(best) > 1 else 'ranks'} highest, and {found:,} of "
        f"{counted(len(features), 'tested feature')} {words.finding(found)} "
        f"at a false discovery rate of {_FDR:.0%}{words.allowing if covariates else ''}."
    )
    if len(panels):
        # The size that was asked for, since the best size would be a choice made after the fact.
        row = panels.loc[(panels["size"] - words.settings["top"]).abs().idxmin()]
        answer += (
            f" Panels of {int(row['size'])}, chosen within each training fold"
            f"{' without the covariates' if covariates else ''}, had a held-out {_held_out(row, words)}."
        )
    if len(panels) > 1:
        answer += (
            f" The smallest size within one standard error of the best is {_smallest(panels)['size']:,}."
        )
    return answer + CONFOUNDED * words.about["cohort"]["confounded"]


def _numbers(column: pd.Series, form: str) -> list[Cell]:
    return [number(value, form) for value in column]


def _effects(shown: pd.DataFrame, words: MarkerWording) -> tuple[dict[str, list[Cell]], str]:
    """The cells of the columns that differ with the outcome, by their titles, and what they mean."""
    if words.kind == "survival":
        ratios = {"Hazard ratio per unit": "hazard_ratio", "Per SD": "hazard_ratio_per_sd"}
        cells = {
            title: [interval(*_scores(row, name), ".3g", ".3g") for _, row in shown.iterrows()]
            for title, name in ratios.items()
        }
        return cells | {"z": _numbers(shown["z"], "+.2f")}, (
            "A hazard ratio over 1 means that higher values go with earlier events. It is given for one unit of "
            f"{words.tested_unit}, and for one standard deviation (SD) of the feature, over its 95% interval."
        )
    if words.kind == "value":
        cells = {
            "Slope": _numbers(shown["slope"], "+.3g"),
            "Correlation": _numbers(shown["correlation"], "+.2f"),
        }
        return cells | {"t": _numbers(shown["moderated_t"], "+.2f")}, (
            f"The slope is the feature's change in {words.tested_unit} for one unit of {words.value_name}."
        )
    scores = {None: ("moderated_t", "t"), "gra": ("gra", "GRA grade"), "dca-t": ("dca_t", "t after DCA")}
    name, title = scores[words.settings["criterion"]]
    cells = {
        "Class": list(shown["class"]),
        title: _numbers(shown[name], ".3f"),
        "log2 fold change": _numbers(shown["log2_fold_change"], "+.2f"),
        "AUC": _numbers(shown["auc"], ".3f"),
    }
    return cells, (
        "Each row sets its class against the rest, on all samples: a positive fold change, or an AUC over 0.5, means "
        f"higher in that class.{' The AUC ignores the covariates.' if words.is_ranked_by_test else ''}"
    )


def _marker_table(markers: pd.DataFrame, words: MarkerWording) -> Table:
    shown = markers.head(MOST_ROWS)
    effects, meaning = _effects(shown, words)
    columns = {
        "Rank": _numbers(shown["rank"], ".0f"),
        "Feature": common.feature_cells(shown),
        **effects,
        "p": _numbers(shown["p"], ".2g"),
        "FDR": _numbers(shown["fdr"], ".2g"),
        "Selected": _numbers(shown["selected"], ".0%"),
    }
    stand_in = ""
    if words.kind == "survival" and (n_replaced := int((shown["p"] != shown["score_p"]).sum())):
        stand_in = (
            f" For {n_replaced} of these, whose skew or long tails would make it overstate, they come from "
            "the likelihood ratio test."
        )
    return Table(
        f"The top {counted(len(markers), 'feature')}",
        f"{meaning} p and FDR come from a {words.test}{words.allowing}.{stand_in} Selected is the share of training "
        f"folds that put the feature in their own top {words.settings['top']}; a low share marks an unstable marker."
        + cut_short(len(shown), len(markers), "markers.tsv"),
        list(columns),
        list(zip(*columns.values(), strict=True)),
        range(2 + ("Class" in columns), len(columns)),
    )


def _volcano(features: pd.DataFrame, titles: np.ndarray, words: MarkerWording) -> Chart:
    if words.kind == "survival":
        changes = np.log2(features["hazard_ratio_per_sd"].to_numpy().clip(1 / FOREST_LIMIT, FOREST_LIMIT))
        effect = "log2 hazard ratio per standard deviation"
        side = "go with earlier events"
    elif words.kind == "value":
        changes = features["slope"].to_numpy()
        effect = "Slope"
        side = f"rise with {words.value_name}"
    else:
        changes = features["log2_fold_change"].to_numpy()
        effect = "log2 fold change"
        side = (
            f"are higher in {words.about['cohort']['positive'] or 'the class that it marks'} than in the rest"
        )
    named = titles[: min(words.settings["top"], _MOST_NAMED)]
    caption = (
        f"Each point is a tested feature; those to the right {side}. p comes from the {words.test}. The top "
        f"{len(named)} by rank are named{'' if words.is_ranked_by_test else ', and need not have the smallest p'}."
    )
    if words.kind == "survival" and abs(changes).max() >= np.log2(FOREST_LIMIT):
        caption += f" Ratios beyond {FOREST_LIMIT}-fold are drawn at the edge."
    if len(features) > marker_figures.VOLCANO_POINTS:
        caption += " The crowded middle is thinned."
    return Chart(
        "volcano", "Volcano plot", caption, marker_figures.volcano(features, changes, effect, named, _FDR)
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
    figure = against_value(exhibits.profiles, n_shown, values, words.value_name, words.unit)
    return Chart("marker-values", f"Each marker against {words.value_name}", caption, figure)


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


def _smallest_panel(features: pd.DataFrame, panels: pd.DataFrame, words: MarkerWording) -> Prose:
    row = _smallest(panels)
    ids = row["features"].split(", ")
    own = features[features["feature"].isin(ids[:MOST_ROWS])]
    titles = dict(zip(own["feature"], common.names_in(own).titles(), strict=True))
    shown = [titles.get(name, name) for name in ids[:MOST_ROWS]]
    if len(ids) > MOST_ROWS:
        shown.append(f"{len(ids) - MOST_ROWS:,} more")
    text = f"On all the samples, it is {joined(shown)}."
    if words.settings["method"] == "panel":
        text += (
            " Its features are chosen against redundancy, so they need not head the list above. "
            f"To save it, run train with --method panel --top {row['size']}."
        )
    return Prose(f"{text} panels.tsv has every size's features.", title=f"The panel of {row['size']:,}")


def _panels(features: pd.DataFrame, panels: pd.DataFrame, words: MarkerWording) -> list[Block]:
    if not len(panels):
        return []
    titles = METRIC_TITLES[words.kind]
    metric = SCORINGS[words.kind].headline
    chance = {"value": 0, "survival": 0.5}.get(words.kind)
    if chance is None:
        chance = 1 / len(words.about["cohort"]["classes"])
    return [
        Chart(
            "panel-size",
            f"{'Accuracy' if words.kind == 'classes' else titles[metric]} by panel size",
            "Where the line levels off, more features add little. Bars are approximate 95% intervals. The ringed "
            "size is picked by these very results, so its own figure is a little flattering.",
            feature_figures.panel_sizes(panels, metric, titles[metric], chance),
        ),
        Table(
            "Held-out results of each panel size",
            f"Each training fold chose its own panel for {words.panel_model}, so these figures describe "
            "the procedure and not the one list above. Means, with 95% intervals below them.",
            ["Features", *titles.values()],
            [
                [f"{int(row['size']):,}", *(interval(*_scores(row, name)) for name in titles)]
                for _, row in panels.iterrows()
            ],
            range(4),
            half=True,
        ),
        _smallest_panel(features, panels, words),
    ]


def _closing(panels: pd.DataFrame, weighted: bool, words: MarkerWording) -> dict[str, list[Block]]:
    settings = words.settings
    in_folds = Wording({**words.about, "settings": {**settings, "normalize": settings["panel_normalize"]}})
    whole = "All samples, with labels; no accuracy comes from it"
    test = f"{words.test}{' with voom weights' if weighted else ''}"
    ranking = "their test" if words.is_ranked_by_test else words.ranking(settings["criterion"])
    paragraph = [
        words.cohort(),
        words.normalisation(thinned=False),
        "Each batch was centred for the ranking." if words.centred and not words.is_ranked_by_test else "",
        f"Features{' that passed a low-count filter' if words.filtered else ''} were ranked on all samples by "
        f"{ranking}.",
        words.testing(weighted=weighted),
    ]
    steps: list[Step] = [
        ("The marker list, with its own normalisation and filter", whole),
        (f"The {test}", whole),
    ]
    if len(panels):
        sizes = joined([str(size) for size in panels["size"]])
        paragraph.append(f"Panels of size {sizes} were selected anew in each fold, for {words.panel_model}.")
        if settings["method"] == "panel":
            paragraph.append(f"That was {words.method('panel', top='that many features')}.")
        if words.about["cohort"]["scale"] == "counts":
            paragraph.append(f"For these: {in_folds.normalisation(thinned=words.thinned)}")
        if words.about["cohort"]["covariates"]:
            paragraph.append("The panels did not use the covariates.")
        if words.kind == "classes":
            paragraph.append(words.thresholds({"the classifier": settings["method"]}))
        paragraph.append(words.validation())
        steps.append(("Selecting each panel, and fitting its model", words.training.capitalize()))
    return common.closing(words, paragraph, in_folds.steps({}) + steps)


def markers_page(
    features: pd.DataFrame, panels: pd.DataFrame, about: About, exhibits: MarkerExhibits
) -> Page:
    words = MarkerWording(about)
    sections = {
        "Markers": [
            _marker_table(features.head(words.settings["top"]), words),
            _volcano(features, exhibits.profiles.names, words),
            *_profiles(features, exhibits, words),
            _mean_variance(exhibits),
        ],
        "Panel size": _panels(features, panels, words),
        "Samples": shared_charts.sample_charts(exhibits.sample_map, words),
        **_closing(panels, exhibits.trend is not None, words),
    }
    answer = _answer(features, exhibits.profiles.names, panels, words)
    return Page("Markers", answer, common.facts(words), about["notices"], sections)
