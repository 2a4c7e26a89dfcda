"""The page of `markers`."""

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import GeneProfile, MarkerExhibits
from omicsgpu.messages import counted
from omicsgpu.report import common, feature_figures, marker_figures, shared_charts
from omicsgpu.report.common import CONFOUNDED, MOST_ROWS, percent
from omicsgpu.report.feature_figures import HEAT_MAP_SAMPLES, SCATTER_SAMPLES
from omicsgpu.report.marker_figures import STRIP_SAMPLES
from omicsgpu.report.page import Block, Cell, Chart, Page, Prose, Table, cut_short, interval, number
from omicsgpu.report.wording import About, Step, Wording, joined

_FDR = 0.05
_MOST_NAMED = 10
_CHOSEN_HERE = (
    "These features were chosen on these very samples, so the classes may look more distinct than they are."
)
_SCORES = {"balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy", "auc": "AUC"}


def _scores(row: pd.Series, metric: str) -> tuple[float, float, float]:
    return row[metric], row[f"{metric}_low"], row[f"{metric}_high"]


def _smallest(panels: pd.DataFrame) -> pd.Series:
    return panels[panels["smallest"]].iloc[0]


def _classifier(words: Wording) -> str:
    if words.settings["method"] == "panel":
        return "a linear classifier that needs no other feature"
    return "a Gaussian process classifier"


def _answer(features: pd.DataFrame, titles: np.ndarray, panels: pd.DataFrame, words: Wording) -> str:
    best = titles[: min(3, words.settings["top"])].tolist()
    found = (features["fdr"] < _FDR).sum()
    answer = (
        f"{joined(best)} {'rank' if len(best) > 1 else 'ranks'} highest, and {found:,} of "
        f"{counted(len(features), 'tested feature')} {'differs' if found == 1 else 'differ'} between the classes "
        f"at a false discovery rate of {_FDR:.0%}."
    )
    if len(panels):
        # The size that was asked for, since the best size would be a choice made after the fact.
        row = panels.loc[(panels["size"] - words.settings["top"]).abs().idxmin()]
        answer += (
            f" Panels of {int(row['size'])}, chosen within each training fold, had a held-out balanced accuracy "
            f"of {percent(*_scores(row, 'balanced_accuracy'))}."
        )
    if len(panels) > 1:
        answer += (
            f" The smallest size within one standard error of the best is {_smallest(panels)['size']:,}."
        )
    return answer + CONFOUNDED * words.about["cohort"]["confounded"]


def _test(words: Wording) -> str:
    if words.settings["normalize"] == "usage":
        return "moderated t test against the gene's other exons (limma's diffSplice)"
    return "moderated t test" if words.about["cohort"]["positive"] else "moderated F test of all the classes"


def _marker_table(markers: pd.DataFrame, words: Wording) -> Table:
    score = ("gra", "GRA grade") if words.settings["criterion"] == "gra" else ("dca_t", "t after DCA")
    columns = {
        score: ".3f",
        ("log2_fold_change", "log2 fold change"): "+.2f",
        ("auc", "AUC"): ".3f",
        ("p", "p"): ".2g",
        ("fdr", "FDR"): ".2g",
        ("selected", "Selected"): ".0%",
    }
    shown = markers.head(MOST_ROWS)
    rows: list[list[Cell]] = [
        [
            str(row["rank"]),
            title,
            row["class"],
            *(number(row[n], form) for (n, _), form in columns.items()),
        ]
        for title, row in zip(common.feature_cells(shown), shown.to_dict("records"), strict=True)
    ]
    return Table(
        f"The top {counted(len(markers), 'feature')}",
        "Each row sets its class against the rest, on all samples: a positive fold change, or an AUC over 0.5, means "
        f"higher in that class. p and FDR come from a {_test(words)}. Selected is the share of training folds that "
        f"put the feature in their own top {words.settings['top']}; a low share marks an unstable marker."
        + cut_short(len(rows), len(markers), "markers.tsv"),
        ["Rank", "Feature", "Class", *(title for _, title in columns)],
        rows,
        range(3, 9),
    )


def _volcano(features: pd.DataFrame, titles: np.ndarray, words: Wording) -> Chart:
    cohort = words.about["cohort"]
    named = titles[: min(words.settings["top"], _MOST_NAMED)]
    side = cohort["positive"] or "the class that it marks"
    caption = (
        f"Each point is a tested feature; those to the right are higher in {side} than in the rest. p comes from "
        f"the {_test(words)}. The top {len(named)} by rank are named, and need not have the smallest p."
    )
    if len(features) > marker_figures.VOLCANO_POINTS:
        caption += " The crowded middle is thinned."
    figure = marker_figures.volcano(features, named, _FDR)
    return Chart("volcano", "Volcano plot", caption, figure)


def _exon_profile(gene: GeneProfile | None, words: Wording) -> Chart | None:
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


def _profiles(exhibits: MarkerExhibits, words: Wording) -> list[Block]:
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
    if exhibits.trend is not None:
        caption = (
            f"Each point is one of {counted(len(exhibits.trend.means), 'tested feature')}. The line gives each count "
            "its weight in the moderated t test. It usually falls from left to right; a rise at the far left "
            "suggests that features with very low counts remain."
        )
        figure = feature_figures.mean_variance(exhibits.trend)
        blocks.append(Chart("mean-variance", "voom's mean-variance trend", caption, figure))
    return blocks


def _smallest_panel(features: pd.DataFrame, panels: pd.DataFrame, words: Wording) -> Prose:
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


def _panels(features: pd.DataFrame, panels: pd.DataFrame, words: Wording) -> list[Block]:
    if not len(panels):
        return []
    return [
        Chart(
            "panel-size",
            "Accuracy by panel size",
            "Where the line levels off, more features add little. Bars are approximate 95% intervals. The ringed "
            "size is picked by these very results, so its own figure is a little flattering.",
            feature_figures.panel_sizes(panels, 1 / len(words.about["cohort"]["classes"])),
        ),
        Table(
            "Held-out results of each panel size",
            f"Each training fold chose its own panel for {_classifier(words)}, so these figures describe "
            "the procedure and not the one list above. Means, with 95% intervals below them.",
            ["Features", *_SCORES.values()],
            [
                [f"{int(row['size']):,}", *(interval(*_scores(row, metric)) for metric in _SCORES)]
                for _, row in panels.iterrows()
            ],
            range(4),
            half=True,
        ),
        _smallest_panel(features, panels, words),
    ]


def _closing(panels: pd.DataFrame, weighted: bool, words: Wording) -> dict[str, list[Block]]:
    settings = words.settings
    in_folds = Wording({**words.about, "settings": {**settings, "normalize": settings["panel_normalize"]}})
    whole = "All samples, with labels; no accuracy comes from it"
    test = f"{_test(words)}{' with voom weights' if weighted else ''}"
    paragraph = [
        words.cohort(),
        words.normalisation(thinned=False),
        "Each batch was centred for the ranking." if words.centred else "",
        f"Features{' that passed a low-count filter' if words.filtered else ''} were ranked on all samples by "
        f"{words.ranking(settings['criterion'])}.",
        f"Each was tested with a {test}, in a linear model of {joined(list(settings['model']))}, and p-values were "
        "adjusted by the Benjamini-Hochberg method.",
    ]
    steps: list[Step] = [
        ("The marker list, with its own normalisation and filter", whole),
        (f"The {test}", whole),
    ]
    if len(panels):
        sizes = joined([str(size) for size in panels["size"]])
        paragraph.append(f"Panels of size {sizes} were selected anew in each fold, for {_classifier(words)}.")
        if settings["method"] == "panel":
            paragraph.append(f"That was {words.method('panel', top='that many features')}.")
        if words.about["cohort"]["scale"] == "counts":
            paragraph.append(f"For these: {in_folds.normalisation(thinned=words.thinned)}")
        paragraph.append(words.thresholds({"the classifier": settings["method"]}))
        paragraph.append(words.validation())
        steps.append(("Selecting each panel, and its classifier", words.training.capitalize()))
    return common.closing(words, paragraph, in_folds.steps({}) + steps)


def markers_page(
    features: pd.DataFrame, panels: pd.DataFrame, about: About, exhibits: MarkerExhibits
) -> Page:
    words = Wording(about)
    sections = {
        "Markers": [
            _marker_table(features.head(words.settings["top"]), words),
            _volcano(features, exhibits.profiles.names, words),
            *_profiles(exhibits, words),
        ],
        "Panel size": _panels(features, panels, words),
        "Samples": shared_charts.sample_charts(exhibits.sample_map, words),
        **_closing(panels, exhibits.trend is not None, words),
    }
    answer = _answer(features, exhibits.profiles.names, panels, words)
    return Page("Markers", answer, common.facts(words), about["notices"], sections)
