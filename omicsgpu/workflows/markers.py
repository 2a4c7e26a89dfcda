"""`markers`: which features tell the classes apart, and how few will do?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.files import PathLike
from omicsgpu.differential.marker_table import marker_table
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.exhibits import MarkerExhibits
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.results import Validation
from omicsgpu.evaluation.runner import cross_validate
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import require_choice, require_whole
from omicsgpu.methods.catalogue import MARKER_RANKINGS, PANEL_CLASSIFIERS, gp_on_panels
from omicsgpu.methods.select.base import NO_FEATURE, Selector, SharedRanking
from omicsgpu.options import PANEL_SIZES
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.study.splits import Splits
from omicsgpu.transforms.normalisation import normalisation_for
from omicsgpu.workflows.run import Request, Run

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
        panels: the cross-validated accuracy of each panel size, with selection inside the folds.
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
        self._write(out, files, report)


def _validated(
    run: Run, splits: Splits, selector: Selector, sizes: Sequence[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of panels, and the share of the folds that had each feature in their top."""
    settings = run.request.methods
    sets = run.folds(splits)
    shared = SharedRanking(selector, max([settings.top, *sizes]))
    rankings = [shared.select(part, shared.length) for part in sets.parts]
    most = max(int((own != NO_FEATURE).sum(axis=1).max()) for own in rankings)
    sizes = sorted({min(size, most) for size in sizes})
    methods = {str(size): gp_on_panels(shared, replace(settings, top=size)) for size in sizes}
    validation = Validation.of(run.design, splits, cross_validate(methods, sets, splits), settings.seed)
    chosen = np.concatenate([own[:, : settings.top].ravel() for own in rankings])
    times_chosen = np.bincount(chosen[chosen != NO_FEATURE], minlength=run.design.cohort.n_features)
    return _panel_table(validation.metrics_table().to_dict("index"), sizes), times_chosen / len(splits)


def _panel_table(metrics: Mapping[Any, Mapping[str, float]], sizes: Sequence[int]) -> pd.DataFrame:
    columns = {
        metric + suffix: [metrics[str(size), metric][part] for size in sizes]
        for metric in _PANEL_METRICS
        for part, suffix in (("mean", ""), ("low", "_low"), ("high", "_high"))
    }
    return pd.DataFrame({"size": sizes, **columns})


def markers(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    top: int = 10,
    criterion: str = "gra",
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
        panel_sizes: each is selected inside the folds and given to the Gaussian process.
        normalize: for counts, by default `tmm` in the table, so that a few abundant genes do not move all the
            others; and in the folds `cpm`, as in `train`.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, priors=priors, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    require_choice("criterion", criterion, MARKER_RANKINGS)
    for size in panel_sizes:
        require_whole("A panel size", size, 1)
    if out is not None:
        files = [*FILES, GENES_FILE] if normalize == "usage" else FILES
        prepare_results(out, files, request.files, report=report)
    selector = MARKER_RANKINGS[criterion].build(request.methods)
    specs = [MARKER_RANKINGS[criterion], *(PANEL_CLASSIFIERS["gp"] for _ in panel_sizes)]
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        hashes.add(design.cohort, *request.inputs)
        splits = None if scheme.lacks_samples(design) else scheme.splits(design)
        run = Run.of(request, design, resources, specs, len(splits or ()) + 1)
        run.note_unused_options(
            {criterion: replace(specs[0], settings=(*specs[0].settings, "top", "priors"))}
        )
        for_table = normalisation_for(design.cohort.scale, normalize, "tmm")
        tabled = replace(run, preprocessing=replace(run.preprocessing, normalize=for_table, thins=False))
        whole = tabled.whole()
        table = marker_table(run.design, whole, selector)
        exhibits = MarkerExhibits.of(whole.samples(), design.labels, table.features, top, table.trend)
        if splits is None:
            run.study.notify(
                "A class has too few patients or samples for the folds, so no panel is cross-validated, "
                "and 'selected' is empty."
            )
            panels = _panel_table({}, [])
            table.rows["selected"] = np.nan
        else:
            panels, shares = _validated(run, splits, selector, panel_sizes)
            table.rows["selected"] = shares[table.features]
    scheme_used = (
        {"folds": None, "repeats": 0} if splits is None else {"folds": folds, "repeats": splits[-1].repeat}
    )
    about = tabled.describe(
        criterion=criterion, **scheme_used, model=table.terms, panel_normalize=run.preprocessing.normalize
    )
    result = Markers(table.rows, panels, about | {"inputs": hashes.records()}, exhibits, table.genes)
    if out is not None:
        result.save(out, report)
    return result
