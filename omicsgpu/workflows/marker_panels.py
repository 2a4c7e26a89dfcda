"""What `markers` learns in folds: how well panels of each size do, and how stable the top of its list is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.scoring import SCORINGS
from omicsgpu.methods.base import Method
from omicsgpu.methods.catalogue import gp_on_panels
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.lineup import Entry, Lineup
from omicsgpu.methods.select.base import NO_FEATURE, SharedRanking
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.methods.spec import MethodSettings
from omicsgpu.study.splits import Splits
from omicsgpu.transforms.preprocessing import TrainingSets
from omicsgpu.workflows.run import Run


def ranking_shares(run: Run, sets: TrainingSets, ranking: SharedRanking) -> np.ndarray:
    """For each feature, the share of the training sets whose ranking had it in their top."""
    tops = [ranking.select(part, run.request.settings.top) for part in sets.parts]
    chosen = np.concatenate([own[own != NO_FEATURE] for own in tops])
    return np.bincount(chosen, minlength=run.design.cohort.n_features) / sum(map(len, tops))


def _panel_method(method: str, ranking: SharedRanking, settings: MethodSettings, size: int) -> Method:
    if method == "panel":
        return SmallPanel(size, settings.filter, settings.seed, ranking.length)
    return gp_on_panels(ranking, replace(settings, top=size))


def _most_candidates(run: Run, sets: TrainingSets) -> int:
    """The most features that a training set may choose from."""
    n_features = run.design.cohort.n_features
    return max(
        len(candidates(part, run.request.settings.filter).of_fold(fold, n_features))
        for part in sets.parts
        for fold in range(len(part))
    )


def validated_panels(
    run: Run, splits: Splits, sets: TrainingSets, method: str, ranking: SharedRanking, sizes: Sequence[int]
) -> pd.DataFrame:
    """panels.tsv. A panel has the main matrix's features alone, and no covariates."""
    settings = run.request.settings
    kind = run.design.outcome.kind
    most = min(_most_candidates(run, sets), ranking.length)
    methods = {
        str(size): _panel_method(method, ranking, settings, size)
        for size in sorted({min(size, most) for size in sizes})
    }
    entries = {title: Entry(method, title, is_joint=kind != "classes") for title in methods}
    experiment = replace(run.experiment(Lineup(entries, {})), methods=methods)
    validation = Validation.of(run.design, splits, experiment.cross_validate(splits, sets), settings.seed)
    longest = methods[max(methods, key=int)]
    whole = run.whole()
    features = longest.features(whole) if isinstance(longest, SmallPanel) else ranking.select(whole, most)[0]
    names = FeatureNames.of(run.design.cohort).take(features[features != NO_FEATURE])
    table = panel_table(kind, validation, {title: names.ids[: int(title)].tolist() for title in methods})
    if names.symbols is not None:
        table["symbols"] = [", ".join(names.symbols[: int(title)].tolist()) for title in methods]
    return table


def panel_table(kind: str, validation: Validation | None, features: Mapping[str, list[str]]) -> pd.DataFrame:
    """`kind` is the outcome's. `features` are those of each size, under its title in the validation."""
    scoring = SCORINGS[kind]
    metrics = {} if validation is None else nested(validation.metrics_table())
    columns = {
        metric + suffix: np.array([metrics[title][metric][part] for title in features])
        for metric in scoring.compared
        for part, suffix in (("mean", ""), ("low", "_low"), ("high", "_high"))
    }
    resampled = {} if validation is None else validation.resampled
    errors = np.array([np.nanstd(resampled[title][scoring.headline][1:]) for title in features])
    smallest = np.zeros(len(features), bool)
    if features:
        scores = columns[scoring.headline].round(12)
        smallest[np.argmax(scores >= scores.max() - errors[scores.argmax()])] = True
    return pd.DataFrame(
        {
            "size": list(map(int, features)),
            **columns,
            "standard_error": errors,
            "smallest": smallest,
            "features": pd.Series([", ".join(names) for names in features.values()], dtype=object),
        }
    )
