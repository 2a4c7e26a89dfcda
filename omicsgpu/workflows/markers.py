"""`markers`: which features tell the classes apart, and how few will do?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.files import PathLike
from omicsgpu.differential.marker_table import marker_table
from omicsgpu.evaluation.exhibits import MarkerExhibits
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.results import Validation
from omicsgpu.evaluation.runner import held_out
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import require_choice, require_whole
from omicsgpu.methods.base import Training
from omicsgpu.methods.classify.panel import GP, fit_panels
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA
from omicsgpu.options import MARKER_CRITERIA, PANEL_SIZES
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.study.splits import Split
from omicsgpu.workflows.run import Request
from omicsgpu.workflows.setup import (
    Options,
)

if TYPE_CHECKING:
    from omicsgpu.report.page import Page

FILES = ("markers.tsv", "all_features.tsv", "panels.tsv", "markers.json")
_PANEL_METRICS = ("accuracy", "balanced_accuracy", "auc")


@dataclass(frozen=True, eq=False, repr=False)
class Markers(Reported):
    """The result of `markers`.

    Attributes:
        all_features: every feature that was tested, best first.
        panels: the cross-validated accuracy of each panel size, with selection inside the folds.
        about: the cohort, settings, device, versions and notices.
        exhibits: what `figures` draws from.
    """

    all_features: pd.DataFrame
    panels: pd.DataFrame
    about: dict[str, Any]
    exhibits: MarkerExhibits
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
        self._write(out, dict(zip(FILES, [*writers, partial(write_json, self.about)], strict=True)), report)


def _panel_table(
    design: Design,
    trainings: Sequence[Training],
    splits: Sequence[Split],
    rankings: Sequence[np.ndarray],
    sizes: Sequence[int],
    seed: int,
) -> pd.DataFrame:
    most = max(map(len, rankings))
    sizes = sorted({min(size, most) for size in sizes})
    predictions = {
        str(size): held_out(
            fit_panels(GP(), trainings, [ranking[:size] for ranking in rankings]), trainings, splits
        )
        for size in sizes
    }
    metrics = Validation.of(design, splits, predictions, seed).metrics_table().to_dict("index")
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
    seed: int = 0,
    **options: Unpack[Options],
) -> Markers:
    """Rank and test the features on the whole cohort, and cross-validate panels of the best.

    Args:
        data: a cohort, or anything that `read` takes.
        top: how many markers to list. `selected` is the share of folds that had a feature in their own top.
        criterion: what ranks: `gra`, or `dca-t`, the t statistic after DCA.
        panel_sizes: each is selected inside the folds and given to the Gaussian process.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    require_choice("criterion", criterion, MARKER_CRITERIA)
    for size in panel_sizes:
        require_whole("A panel size", size, 1)
    if out is not None:
        prepare_results(out, FILES, request.inputs, report=report)
    selector = GRA(filter) if criterion == "gra" else DenoisedT(filter, request.methods.dca)
    hashes = InputHashes(large=report and out is not None)
    with request.started() as run:
        hashes.add(run.design.cohort, *request.inputs)
        design, splits = run.design, scheme.splits(run.design)
        whole, *trainings = run.trainings([Split.everyone(len(design.labels)), *splits])
        rankings = selector.select(trainings, max([top, *panel_sizes]))
        panels = _panel_table(design, trainings, splits, rankings, panel_sizes, seed)
        table = marker_table(design, whole, selector)
        exhibits = MarkerExhibits.of(whole, table.features, top, table.trend)
    chosen = np.concatenate([ranking[:top] for ranking in rankings])
    table.rows["selected"] = np.bincount(chosen, minlength=design.cohort.n_features)[table.features] / len(
        splits
    )
    about = run.describe(criterion=criterion, folds=folds, repeats=splits[-1].repeat, model=table.terms)
    result = Markers(table.rows, panels, about | {"inputs": hashes.records()}, exhibits)
    if out is not None:
        result.save(out, report)
    return result
