"""`markers`: which features go with the outcome, and how few will do?"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.files import PathLike
from omicsgpu.data.layer_options import refuse_layers
from omicsgpu.differential.association import is_ranked_by_test, tested_values
from omicsgpu.differential.marker_table import MarkerTable, marker_table
from omicsgpu.differential.stability import top_shares
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.exhibits import MarkerExhibits
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.methods.catalogue import CATALOGUE, MARKER_RANKINGS, PANEL_CLASSIFIERS
from omicsgpu.methods.naming import spec_named
from omicsgpu.methods.select.base import Selector, SharedRanking
from omicsgpu.options import PANEL_SIZES
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.transforms.normalisation import normalisation_for
from omicsgpu.workflows.marker_panels import panel_table, ranking_shares, validated_panels
from omicsgpu.workflows.run import Request, Run, depth_gap

if TYPE_CHECKING:
    from omicsgpu.report.page import Page

FILES = ("markers.tsv", "all_features.tsv", "panels.tsv", "markers.json")
GENES_FILE = "genes.tsv"


@dataclass(frozen=True, eq=False, repr=False)
class Markers(Reported):
    """The result of `markers`.

    Attributes:
        all_features: every feature that was tested, best first.
        panels: the cross-validated metrics of each panel size, with selection inside the folds, and the features that
            the whole cohort gives it.
        about: the cohort, settings, device, versions and notices.
        exhibits: what `figures` draws from.
        genes: under `normalize="usage"`, each gene's test of differential usage, best first. Survival has none.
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
        about = json.loads((folder / "markers.json").read_bytes())
        return about["settings"]["normalize"] == "usage" and about["cohort"].get("outcome") != "survival"
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _require_suited(design: Design, criterion: str | None, method: str) -> None:
    kind = design.outcome.kind
    outcome = "survival" if kind == "survival" else "a value"
    if criterion is not None and is_ranked_by_test(design):
        reason = (
            "cannot allow for --covariates" if kind == "classes" else f"needs classes, and this is {outcome}"
        )
        raise InputError(
            f"--criterion {criterion} {reason}. Leave it out: features are then ranked by their test."
        )
    if method != "panel" and kind != "classes":
        raise InputError(f"Method {method!r} serves only classes. For {outcome}, use --method panel.")


def _test_shares(run: Run, whole: Folds, table: MarkerTable, splits: Splits) -> np.ndarray:
    """For each feature, the share of the training folds whose test had it in their top."""
    training_sets = [split.train for split in splits]
    try:
        return top_shares(
            run.design, tested_values(whole), np.sort(table.features), training_sets, run.request.settings.top
        )
    except InputError:
        run.study.notify("A training fold has too few patients for the tests' model, so 'selected' is empty.")
        return np.full(run.design.cohort.n_features, np.nan)


def _in_folds(
    run: Run, splits: Splits, method: str, selector: Selector, sizes: Sequence[int]
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The table of panels; and if the selector ranks the list, each feature's share of the folds' tops."""
    by_selector = not is_ranked_by_test(run.design)
    panels = panel_table(run.design.outcome.kind, None, {})
    if not sizes and not by_selector:
        return panels, None
    sets = run.folds(splits)
    ranking = SharedRanking(selector, max([run.request.settings.top, *sizes]))
    if sizes:
        panels = validated_panels(run, splits, sets, method, ranking, sizes)
    return panels, ranking_shares(run, sets, ranking) if by_selector else None


def markers(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    top: int = 10,
    criterion: str | None = None,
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
        criterion: what ranks for classes: `gra`, the default, or `dca-t`, the t statistic after DCA. For a value or
            survival, and with covariates, the test ranks.
        method: what the panels are: `panel`, or `gra-gp` for the best by `criterion` under a Gaussian process.
        panel_sizes: each is selected inside the folds.
        normalize: for counts, by default `tmm` in the table, so that a few abundant genes do not move all the
            others; and in the folds `cpm`, as in `train`.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    refuse_layers("markers", data, options.get("layer"))
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, priors=priors, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    ranker = "gra" if criterion is None else criterion
    require_choice("criterion", ranker, MARKER_RANKINGS)
    method = spec_named(method).name
    require_choice("method of the panels", method, ("panel", "gra-gp"))
    for size in panel_sizes:
        require_whole("A panel size", size, 1)
    if out is not None:
        files = [*FILES, GENES_FILE] if normalize == "usage" else FILES
        prepare_results(out, files, request.files, report=report)
    selector = MARKER_RANKINGS[ranker].build(request.settings)
    classifiers = [CATALOGUE["panel"]] if method == "panel" else [PANEL_CLASSIFIERS["gp"]] * len(panel_sizes)
    specs = [MARKER_RANKINGS[ranker], *classifiers]
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        _require_suited(design, criterion, method)
        hashes.add(design.cohort, request.data, request.reading)
        splits = None if scheme.lacks_samples(design) else scheme.splits(design)
        run = Run.of(request, design, resources, specs, len(splits or ()) + 1)
        followed = (*specs[0].settings, "top", *(["priors"] if design.outcome.kind == "classes" else []))
        title = "markers" if is_ranked_by_test(design) else ranker
        run.note_unused_options({title: replace(specs[0], settings=followed)})
        if design.cohort.layers:
            run.study.notify(
                "markers takes the main matrix alone. For a layer's, give its file as the matrix."
            )
        for_table = normalisation_for(design.cohort.scale, normalize, "tmm")
        thins = run.preprocessing.thins and depth_gap(design) is not None
        tabled = replace(run, preprocessing=replace(run.preprocessing, normalize=for_table, thins=thins))
        # Only the factors allow for a difference in depth. The values are voom's own, as limma has them.
        whole = replace(tabled.whole(), study=run.study)
        table = marker_table(run.design, whole, selector)
        exhibits = MarkerExhibits.of(whole.samples(), run.design, table.features, top, table.trend)
        if splits is None:
            lacking = "A class has" if design.outcome.kind == "classes" else "There are"
            scarce = "patients or events" if design.outcome.kind == "survival" else "patients or samples"
            run.study.notify(
                f"{lacking} too few {scarce} for the folds, so no panel is cross-validated, and 'selected' is empty."
            )
            panels = panel_table(design.outcome.kind, None, {})
            table.rows["selected"] = np.nan
        else:
            panels, shares = _in_folds(run, splits, method, selector, list(panel_sizes))
            shares = _test_shares(run, whole, table, splits) if shares is None else shares
            table.rows["selected"] = shares[table.features]
    scheme_used = (
        {"folds": None, "repeats": 0} if splits is None else {"folds": folds, "repeats": splits[-1].repeat}
    )
    about = tabled.describe(
        criterion=None if is_ranked_by_test(design) else ranker,
        method=method,
        **scheme_used,
        model=table.terms,
        panel_normalize=run.preprocessing.normalize,
    )
    result = Markers(table.rows, panels, about | {"inputs": hashes.records()}, exhibits, table.genes)
    if out is not None:
        result.save(out, report)
    return result
