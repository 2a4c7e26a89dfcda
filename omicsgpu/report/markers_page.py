"""The page of `markers`."""

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import MarkerExhibits
from omicsgpu.evaluation.metric_names import amount, forms, interval_in, metric_name, metric_title
from omicsgpu.messages import counted
from omicsgpu.report import common, feature_figures, shared_charts
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.marker_charts import FDR, marker_charts
from omicsgpu.report.marker_wording import MarkerWording
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import Block, Cell, Chart, Page, Prose, Table, cut_short, interval, number
from omicsgpu.report.wording import About, Step, Wording


def _smallest(panels: pd.DataFrame) -> pd.Series:
    return panels[panels["smallest"]].iloc[0]


def _held_out(row: pd.Series, words: MarkerWording) -> str:
    """A panel's headline metric."""
    metric = words.scoring.headline
    mean, low, high = (amount(metric, score) for score in interval_in(row, metric))
    return f"{metric_name(metric)} of {mean} (95% interval {low} to {high})"


def _answer(features: pd.DataFrame, titles: np.ndarray, panels: pd.DataFrame, words: MarkerWording) -> str:
    best = titles[: min(3, words.settings["top"])].tolist()
    found = (features["fdr"] < FDR).sum()
    covariates = words.covariates
    answer = (
        f"{joined(best)} {'rank' if len(best) > 1 else 'ranks'} highest, and {found:,} of "
        f"{counted(len(features), 'tested feature')} {words.finding(found)} "
        f"at a false discovery rate of {FDR:.0%}{words.allowing if covariates else ''}."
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
    return answer + common.caveat(words.about)


def _numbers(column: pd.Series, form: str) -> list[Cell]:
    return [number(value, form) for value in column]


def _effects(shown: pd.DataFrame, words: MarkerWording) -> tuple[dict[str, list[Cell]], str]:
    """The cells of the columns that differ with the outcome, by their titles, and what they mean."""
    if words.kind == "survival":
        ratios = {"Hazard ratio per unit": "hazard_ratio", "Per SD": "hazard_ratio_per_sd"}
        cells = {
            title: [interval(*interval_in(row, name), ".3g", ".3g") for _, row in shown.iterrows()]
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
            f"The slope is the feature's change in {words.tested_unit} for one unit of {words.column}."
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
        range(3 if "Class" in columns else 2, len(columns)),
    )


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
    metric = words.scoring.headline
    titles = {name: metric_title(name) for name in (metric, *words.scoring.compared)}
    guessing = {"value": 0, "survival": 0.5}
    chance = 1 / len(words.about["cohort"]["classes"]) if words.are_classes else guessing[words.kind]
    return [
        Chart(
            "panel-size",
            f"{'Accuracy' if words.are_classes else titles[metric]} by panel size",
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
                [
                    f"{int(row['size']):,}",
                    *(interval(*interval_in(row, name), *forms(name, row[name])) for name in titles),
                ]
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
        if words.covariates:
            paragraph.append("The panels did not use the covariates.")
        if words.are_classes:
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
            *marker_charts(features, exhibits, words),
        ],
        "Panel size": _panels(features, panels, words),
        "Samples": shared_charts.sample_charts(exhibits.sample_map, words),
        **_closing(panels, exhibits.trend is not None, words),
    }
    answer = _answer(features, exhibits.profiles.names, panels, words)
    return Page("Markers", answer, common.facts(words), about["notices"], sections)
