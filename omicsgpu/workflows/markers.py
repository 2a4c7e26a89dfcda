"""`markers`: which features tell the classes apart, and how few will do?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.files import PathLike
from omicsgpu.differential.marker_table import marker_table
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.exhibits import MarkerExhibits
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.runner import cross_validate
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import require_choice, require_whole
from omicsgpu.methods.base import Method
from omicsgpu.methods.catalogue import CATALOGUE, MARKER_RANKINGS, PANEL_CLASSIFIERS, gp_on_panels
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.naming import spec_named
from omicsgpu.methods.select.base import NO_FEATURE, Selector, SharedRanking
from omicsgpu.methods.spec import MethodSettings
from omicsgpu.options import PANEL_SIZES
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.study.splits import Splits
from omicsgpu.transforms.normalisation import normalisation_for
from omicsgpu.workflows.run import Request, Run, depth_gap

if TYPE_CHECKING:
    from omicsgpu.report.page import Page

FILES = ("markers.tsv", "all_features.tsv", "panels.tsv", "markers.json")
GENES_FILE = "genes.tsv"
_PANEL_METRICS = ("accuracy", "balanced_accuracy", "auc")


@dataclass(frozen=True, eq=False, repr=False)
class Markers(Reported):
    """The result of `markers`.

    Attributes:
        all_features: every feature that was tested, best first.
        panels: the cross-validated accuracy of each panel size, with selection inside the folds, and the features that
            the whole cohort gives it.
        about: the cohort, settings, device, versions and notices.
        exhibits: what `figures` draws from.
        genes: under `normalize="usage"`, each gene's test of differential usage, best first.
    """

    all_features: pd.DataFrame
    panels: pd.DataFrame
    about: dict[str, Any]
    exhibits: MarkerExhibits
    genes: pd.DataFrame | None = None
    _command = "markers"

    @property
    def markers(self) -> pd.DataFrame:
        """The first `top` rows of `all_features`."""
        return self.all_features.head(self.about["settings"]["top"])

    def __repr__(self) -> str:
        return repr(self.markers)

    def _page(self) -> "Page":
        from omicsgpu.report.markers_page import markers_page

        return markers_page(self.all_features, self.panels, self.about, self.exhibits)

    def save(self, out: PathLike, report: bool = True) -> None:
        """Write the result's files into a folder, with `report.html` and the figures unless `report` is false."""
        writers = [partial(write_table, table) for table in (self.markers, self.all_features, self.panels)]
        files = dict(zip(FILES, [*writers, partial(write_json, self.about)], strict=True))
        if self.genes is not None:
            files[GENES_FILE] = partial(write_table, self.genes)
        is_outdated = self.genes is None and _has_our_genes(Path(out))
        self._write(out, files, report, [GENES_FILE] if is_outdated else [])


def _has_our_genes(folder: Path) -> bool:
    """Whether an earlier run wrote the folder's table of genes. Another file of that name is the user's."""
    try:
        return json.loads((folder / "markers.json").read_bytes())["settings"]["normalize"] == "usage"
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _panel_method(method: str, ranking: SharedRanking, settings: MethodSettings, size: int) -> Method:
    if method == "panel":
        return SmallPanel(size, settings.filter, settings.seed, ranking.length)
    return gp_on_panels(ranking, replace(settings, top=size))


def _validated(
    run: Run, splits: Splits, method: str, selector: Selector, sizes: Sequence[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of panels, and the share of the folds that had each feature in their top."""
    settings = run.request.methods
    sets = run.folds(splits)
    ranking = SharedRanking(selector, max([settings.top, *sizes]))
    rankings = [ranking.select(part, ranking.length) for part in sets.parts]
    chosen = np.concatenate([own[:, : settings.top].ravel() for own in rankings])
    shares = np.bincount(chosen[chosen != NO_FEATURE], minlength=run.design.cohort.n_features) / len(splits)
    if not sizes:
        return _panel_table(None, {}), shares
    most = max(int((own != NO_FEATURE).sum(axis=1).max()) for own in rankings)
    methods = {
        str(size): _panel_method(method, ranking, settings, size)
        for size in sorted({min(size, most) for size in sizes})
    }
    validation = Validation.of(run.design, splits, cross_validate(methods, sets, splits), settings.seed)
    longest = methods[max(methods, key=int)]
    whole = run.whole()
    features = longest.features(whole) if isinstance(longest, SmallPanel) else ranking.select(whole, most)[0]
    names = FeatureNames.of(run.design.cohort).take(features[features != NO_FEATURE])
    table = _panel_table(validation, {title: names.ids[: int(title)].tolist() for title in methods})
    if names.symbols is not None:
        table["symbols"] = [", ".join(names.symbols[: int(title)].tolist()) for title in methods]
    return table, shares


def _panel_table(validation: Validation | None, features: Mapping[str, list[str]]) -> pd.DataFrame:
    """`features` are those of each size, under its title in the validation."""
    metrics = {} if validation is None else nested(validation.metrics_table())
    columns = {
        metric + suffix: np.array([metrics[title][metric][part] for title in features])
        for metric in _PANEL_METRICS
        for part, suffix in (("mean", ""), ("low", "_low"), ("high", "_high"))
    }
    resampled = {} if validation is None else validation.resampled
    errors = np.array([np.nanstd(resampled[title]["balanced_accuracy"][1:]) for title in features])
    smallest = np.zeros(len(features), bool)
    if features:
        scores = columns["balanced_accuracy"].round(12)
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


def markers(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    top: int = 10,
    criterion: str = "gra",
    method: str = "panel",
    panel_sizes: Sequence[int] = PANEL_SIZES,
    folds: int | str = 5,
    repeats: int = 5,
    normalize: str | None = None,
    filter: str = "expressed",
    priors: str = "equal",
    seed: int = 0,
    **options: Unpack[Options],
) -> Markers:
    """Rank and test the features on the whole cohort, and cross-validate panels of the best.

    Args:
        data: a cohort, or anything that `read` takes.
        top: how many markers to list. `selected` is the share of folds that had a feature in their own top.
        criterion: what ranks: `gra`, or `dca-t`, the t statistic after DCA.
        method: what the panels are: `panel`, or `gra-gp` for the best by `criterion` under a Gaussian process.
        panel_sizes: each is selected inside the folds.
        normalize: for counts, by default `tmm` in the table, so that a few abundant genes do not move all the
            others; and in the folds `cpm`, as in `train`.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, priors=priors, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    require_choice("criterion", criterion, MARKER_RANKINGS)
    method = spec_named(method).name
    require_choice("method of the panels", method, ("panel", "gra-gp"))
    for size in panel_sizes:
        require_whole("A panel size", size, 1)
    if out is not None:
        files = [*FILES, GENES_FILE] if normalize == "usage" else FILES
        prepare_results(out, files, request.files, report=report)
    selector = MARKER_RANKINGS[criterion].build(request.methods)
    classifiers = [CATALOGUE["panel"]] if method == "panel" else [PANEL_CLASSIFIERS["gp"]] * len(panel_sizes)
    specs = [MARKER_RANKINGS[criterion], *classifiers]
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        hashes.add(design.cohort, *request.inputs)
        splits = None if scheme.lacks_samples(design) else scheme.splits(design)
        run = Run.of(request, design, resources, specs, len(splits or ()) + 1)
        run.note_unused_options(
            {criterion: replace(specs[0], settings=(*specs[0].settings, "top", "priors"))}
        )
        for_table = normalisation_for(design.cohort.scale, normalize, "tmm")
        thins = run.preprocessing.thins and depth_gap(design) is not None
        tabled = replace(run, preprocessing=replace(run.preprocessing, normalize=for_table, thins=thins))
        # Only the factors allow for a difference in depth. The values are voom's own, as limma has them.
        whole = replace(tabled.whole(), study=run.study)
        table = marker_table(run.design, whole, selector)
        exhibits = MarkerExhibits.of(whole.samples(), run.design, table.features, top, table.trend)
        if splits is None:
            run.study.notify(
                "A class has too few patients or samples for the folds, so no panel is cross-validated, "
                "and 'selected' is empty."
            )
            panels = _panel_table(None, {})
            table.rows["selected"] = np.nan
        else:
            panels, shares = _validated(run, splits, method, selector, list(panel_sizes))
            table.rows["selected"] = shares[table.features]
    scheme_used = (
        {"folds": None, "repeats": 0} if splits is None else {"folds": folds, "repeats": splits[-1].repeat}
    )
    about = tabled.describe(
        criterion=criterion,
        method=method,
        **scheme_used,
        model=table.terms,
        panel_normalize=run.preprocessing.normalize,
    )
    result = Markers(table.rows, panels, about | {"inputs": hashes.records()}, exhibits, table.genes)
    if out is not None:
        result.save(out, report)
    return result
