"""`audit`: is this accuracy real?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.files import PathLike
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.audit import Probes
from omicsgpu.evaluation.exhibits import Signals
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.held_out_batches import HeldOutBatches, hold_out_batches
from omicsgpu.evaluation.permutation import PermutationTest, Shuffler, permutation_tests
from omicsgpu.evaluation.results import Validation
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.evaluation.verdicts import REFERENCE_METHODS, check_titles, meanings, verdict
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import InputError, require_whole
from omicsgpu.methods.classify.panel import GP, PanelMethod
from omicsgpu.methods.classify.svm import SVM
from omicsgpu.methods.naming import specs_of
from omicsgpu.methods.select.gra import GRA
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.workflows.batch_file import BatchFile
from omicsgpu.workflows.run import Request, Run

if TYPE_CHECKING:
    from omicsgpu.report.page import Page

FILES = ("audit.tsv", "duplicates.tsv", "audit.json")
_BATCHES = BatchFile("audit_batches.tsv", beside="audit.json")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Reported):
    """The result of `audit`.

    Attributes:
        verdict: the answer, in a sentence or two.
        checks: each check's balanced accuracy, interval and meaning; NaN where it could not be run.
        duplicates: pairs of samples that are equal or nearly so.
        permutation: the method's permutation test; None where no labels can be exchanged.
        about: the cohort, settings, device, versions and notices.
        signals: what the figure of DCA draws from.
        held_out_batches: the method's result with each batch held out, if there are a few large ones.
    """

    verdict: str
    checks: pd.DataFrame
    duplicates: pd.DataFrame
    permutation: PermutationTest | None
    about: dict[str, Any]
    signals: Signals
    held_out_batches: HeldOutBatches | None
    _command = "audit"

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.checks.set_index('check')['balanced_accuracy'].round(3).to_string()}"

    def _page(self) -> "Page":
        from omicsgpu.report.audit_page import audit_page

        return audit_page(
            self.verdict,
            self.checks,
            self.duplicates,
            self.permutation,
            self.about,
            self.signals,
            self.held_out_batches,
        )

    def save(self, out: PathLike, report: bool = True) -> None:
        """Write the result's files into a folder, with `report.html` and the figures unless `report` is false."""
        content = {
            "verdict": self.verdict,
            "checks": self.checks.set_index("check").to_dict("index"),
            "duplicates": self.duplicates.to_dict("records"),
            "permutation": None if self.permutation is None else self.permutation.record(),
            **_BATCHES.record(self.held_out_batches),
            **self.about,
        }
        writers = (
            partial(write_table, self.checks),
            partial(write_table, self.duplicates),
            partial(write_json, content),
        )
        files = dict(zip(FILES, writers, strict=True)) | _BATCHES.writers(self.held_out_batches)
        self._write(out, files, report, _BATCHES.outdated(self.held_out_batches, out))


def _duplicates(probes: Probes) -> pd.DataFrame:
    design = probes.design
    names = design.cohort.sample_ids
    classes = np.array(design.classes)[design.labels]
    rows = [
        (names[a], names[b], classes[a], classes[b], distance, design.groups[a] == design.groups[b])
        for a, b, distance in probes.duplicates()
    ]
    return pd.DataFrame(
        rows, columns=["sample", "twin", "label", "twin_label", "relative_distance", "kept_together"]
    )


def audit(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    method: Any = "auto",
    folds: int | str = 5,
    repeats: int = 5,
    permutations: int = 100,
    top: int = 10,
    normalize: str | None = None,
    filter: str = "expressed",
    priors: str = "equal",
    seed: int = 0,
    **options: Unpack[Options],
) -> Audit:
    """Put the leak-free result beside permuted labels, technical covariates and the protocols that leak.

    This is the one command whose result depends on the file's order, which the published protocol reads.

    Args:
        method: what is audited: a name, or a scikit-learn classifier.
    """
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, priors=priors, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    [(title, spec)] = specs_of([method]).items()
    title = spec.name or title
    specs = {title: spec} | specs_of(list(REFERENCE_METHODS))
    require_whole("permutations", permutations, 1)
    if out is not None:
        prepare_results(out, [*FILES, _BATCHES.name], request.files, report=report)
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        splits = scheme.splits(design)
        run = Run.of(request, design, resources, [*specs.values(), *[spec] * permutations], len(splits))
        run.note_unused_options({title: spec} if spec.needs_counts else {})
        hashes.add(design.cohort, *request.inputs)
        training_sets = run.folds(splits)
        experiment = run.experiment(request.lineup(specs, design))
        predictions = experiment.cross_validate(splits, training_sets)
        held_out = None
        if scheme.folds != "batch":
            crossed = Validation.of(design, splits, predictions, seed)
            held_out = hold_out_batches(experiment, design, crossed)
        try:
            Shuffler.of(design)
        except InputError:
            test = None
        else:
            test = permutation_tests(
                experiment.only(title), design, scheme, (splits, predictions), permutations
            )[title]
        equal_priors = request.methods.equal_priors
        probes = Probes(run.design, run.whole(), training_sets, splits, SVM(equal_priors=equal_priors))
        selecting = PanelMethod(GRA(filter), GP(equal_priors=equal_priors), top)
        file_order = np.argsort(design.places)
        probed = {
            "batch_only": probes.batch_only(),
            "depth_only": probes.depth_only(),
            "selected_first": probes.selected_first(selecting),
            **{
                f"published_{name}": result
                for name, result in probes.published(file_order, request.methods.dca, seed).items()
            },
        }
        duplicates = _duplicates(probes)
        signals = Signals.of(probes.whole.study, run.design, request.methods.dca)
    predictions |= {name: result for name, result in probed.items() if result is not None}
    metrics = Validation.of(design, splits, predictions, seed).metrics_table()
    scores = {name: tuple(metrics.loc[name, "balanced_accuracy"]) for name in predictions}
    if test is not None:
        scores["permuted"] = (test.permuted.mean(), *np.quantile(test.permuted, [0.025, 0.975]))
    if held_out is not None:
        scores["batches_held_out"] = held_out.balanced_accuracy
    chance = 1 / len(design.classes)
    words = meanings(title, scores, test, held_out, chance=chance, confounded=design.confounded)
    checks = pd.DataFrame(
        [
            (name, own, *scores.get(name, [np.nan] * 3), words[name])
            for name, own in check_titles(title, with_batches=held_out is not None).items()
        ],
        columns=["check", "title", "balanced_accuracy", "low", "high", "meaning"],
    )
    answer = verdict(
        title,
        scores,
        test,
        chance=chance,
        confounded=design.confounded,
        n_duplicates=int((duplicates["kept_together"] == 0).sum()),
    )
    if held_out is not None and held_out.much_worse:
        answer = f"{answer} {held_out.warning}"
    result = Audit(
        answer,
        checks,
        duplicates,
        test,
        run.describe(method=title, folds=folds, repeats=splits[-1].repeat, permutations=permutations)
        | {"inputs": hashes.records()},
        signals,
        held_out,
    )
    if out is not None:
        result.save(out, report)
    return result
