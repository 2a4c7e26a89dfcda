"""`evaluate`: how well do these profiles predict the outcome?"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from omicsgpu.data.files import PathLike
from omicsgpu.data.layer_options import layer_files
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.exhibits import EvaluationExhibits, SampleMap
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.held_out_batches import HeldOutBatches, hold_out_batches
from omicsgpu.evaluation.permutation import PermutationTest, Shuffler, permutation_tests
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import InputError, notice, require_whole
from omicsgpu.methods.lineup import default_methods
from omicsgpu.methods.naming import Methods, specs_of
from omicsgpu.model.model import Model
from omicsgpu.model.prevalence import Prevalence
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.workflows.batch_file import BatchFile, recorded
from omicsgpu.workflows.external_test import on_test_cohort, read_test
from omicsgpu.workflows.run import Request, Run

if TYPE_CHECKING:
    from omicsgpu.report.page import Page

FILES = ("predictions.tsv", "metrics.json")
_MODEL = "tested_model.h5"
_BATCHES = BatchFile("held_out_batches.tsv", beside="metrics.json")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Reported):
    """The result of `evaluate`.

    Attributes:
        predictions: one row per method, repeat and held-out sample, as in `predictions.tsv`.
        metrics: `mean`, `low` and `high`, indexed by method and metric. The last method is the baseline.
        by_class: with more than two classes, likewise by method, class and metric, for each class against the rest.
        differences: likewise for each pair of methods, on the same folds and resamples.
        permutations: each method's permutation test, if one was asked for.
        about: the cohort, settings, device, versions and notices, as in `metrics.json`.
        exhibits: what `figures` draws from.
        held_out_batches: the first method's result with each batch held out, if there are a few large ones.
        model: with a test cohort, the first method's model that was tested, if it is one that can be saved.
    """

    predictions: pd.DataFrame
    metrics: pd.DataFrame
    by_class: pd.DataFrame
    differences: pd.DataFrame
    permutations: dict[str, PermutationTest]
    about: dict[str, Any]
    exhibits: EvaluationExhibits
    held_out_batches: HeldOutBatches | None
    model: Model | None
    _command = "evaluate"

    def __repr__(self) -> str:
        means = {
            method: {metric: interval["mean"] for metric, interval in own.items()}
            for method, own in nested(self.metrics).items()
        }
        warning = "" if self.held_out_batches is None else self.held_out_batches.warning
        return f"{pd.DataFrame(means).round(3).to_string()}\n{warning}".rstrip()

    def _page(self) -> "Page":
        from omicsgpu.report.evaluation_page import EvaluationPage

        return EvaluationPage(
            self.metrics,
            self.by_class,
            self.differences,
            self.permutations,
            self.about,
            self.exhibits,
            self.held_out_batches,
        ).page()

    def save(self, out: PathLike, report: bool = True) -> None:
        """Write the result's files into a folder, with `report.html` and the figures unless `report` is false."""
        content = {
            "metrics": nested(self.metrics),
            "by_class": nested(self.by_class),
            "differences": self.differences.to_dict("records"),
            "permutations": {name: test.record() for name, test in self.permutations.items()},
            **_BATCHES.record(self.held_out_batches),
            "model": None if self.model is None else _MODEL,
            **self.about,
        }
        writers = partial(write_table, self.predictions), partial(write_json, content)
        files = dict(zip(FILES, writers, strict=True)) | _BATCHES.writers(self.held_out_batches)
        outdated = _BATCHES.outdated(self.held_out_batches, out)
        if self.model is not None:
            files[_MODEL] = self.model.save
        elif recorded(Path(out) / "metrics.json", "model"):
            outdated.append(_MODEL)
        self._write(out, files, report, outdated)


def _refuse_test_options(of_test: dict[str, Any], prevalence: Prevalence | None, recentre: bool) -> None:
    """For a run with no test cohort."""
    if stray := [f"--test-{name}" for name, value in of_test.items() if value is not None]:
        raise InputError(f"Options such as {stray[0]} describe the cohort of --test. Give --test.")
    if prevalence is not None:
        raise InputError("--prevalence is that of new samples. Give it with --test, or to predict.")
    if recentre:
        raise InputError("--recentre centres a new cohort. Give it with --test, or to predict.")


def _refuse_fold_options(scheme: Scheme, permutations: int) -> None:
    """For a run with a test cohort."""
    if permutations:
        raise InputError(
            "--permutations tests cross-validation, and does not go with --test. Run them apart."
        )
    if scheme.own is not None:
        raise InputError(
            "--test trains on all the samples, and does not go with folds of your own. Leave one out."
        )


def evaluate(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    methods: Methods | None = None,
    folds: Any = None,
    fold_column: str | None = None,
    repeats: int = 5,
    permutations: int = 0,
    test: Any = None,
    test_samples: Any = None,
    test_scale: str | None = None,
    test_label: str | None = None,
    test_time: str | None = None,
    test_event: str | None = None,
    test_value: str | None = None,
    test_layer: Any = None,
    prevalence: Prevalence | None = None,
    recentre: bool = False,
    top: int = 10,
    normalize: str | None = None,
    filter: str = "expressed",
    priors: str = "equal",
    specificity: float | None = None,
    sensitivity: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Evaluation:
    """Cross-validate methods, in stratified folds that keep each patient together, or test them on another cohort.

    Everything that is learned, the normalisation included, is learned from each training fold alone.

    Args:
        data: a cohort, or anything that `read` takes.
        out: a folder for the result's files; None writes nothing.
        report: whether those include `report.html` and the figures.
        methods: names (docs/comparisons.md lists them) and scikit-learn classifiers, in a list, or in a dict
            from what to call each. The first is the headline. A classifier is cloned for each fold. The default is
            `auto`, and for classes of one matrix also `svm`, `dca-svm` and `gra-gp`.
        folds: a number, by default 5; `halves`, for one half-and-half split per repeat; `batch`, to hold out each
            batch; a scikit-learn splitter; or pairs of training and test indices, in the order of the input.
        fold_column: the sheet's column that holds each sample's fold, in place of `folds`.
        permutations: how often to run everything again on permuted labels.
        test: a cohort to predict, in place of folds, after training on all of `data`.
        test_samples, test_scale, test_label, test_time, test_event, test_value, test_layer: as in `read`, for it.
        prevalence, recentre: for the test cohort, as in `predict`.
        specificity, sensitivity: set each threshold in training to reach one of these.
        top: the panel size of methods that select features.
        options: the keywords of `read` and of `dca`, and `device`, `memory`, `scheduler` and `workers`.
    """
    request = Request.of(
        data,
        options,
        top=top,
        normalize=normalize,
        filter=filter,
        priors=priors,
        specificity=specificity,
        sensitivity=sensitivity,
        seed=seed,
    )
    scheme = Scheme.of(folds, repeats, seed, fold_column)
    asked = None if methods is None else specs_of(methods)
    require_whole("permutations", permutations, 0)
    of_test = {
        "samples": test_samples,
        "scale": test_scale,
        "label": test_label,
        "time": test_time,
        "event": test_event,
        "value": test_value,
        "layer": test_layer,
    }
    if test is None:
        _refuse_test_options(of_test, prevalence, recentre)
    else:
        _refuse_fold_options(scheme, permutations)
    if out is not None:
        prepare_results(
            out,
            [*FILES, _BATCHES.name, _MODEL],
            [*request.files, test, test_samples, *layer_files(test_layer)],
            report=report,
        )
    tests: dict[str, PermutationTest] = {}
    held_out_batches = None
    model = None
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        hashes.add(design.cohort, request.data, request.reading)
        lineup = request.lineup(asked or specs_of(default_methods(design)), design)
        specs = lineup.specs
        if test is not None:
            cohort = read_test(test, design, request, **of_test)
            hashes.add(cohort, test, of_test, prefix="test_")
            tested = on_test_cohort(
                request, design, cohort, resources, lineup, prevalence=prevalence, recentre=recentre
            )
            run = tested.run
            validation = tested.validation
            specs = tested.specs
            model = tested.model
            studied = run.preprocessing.whole_study(run.study)
            about = run.describe(
                methods=list(lineup.entries),
                joined=lineup.joined,
                folds="test",
                repeats=1,
                permutations=0,
                prevalence=prevalence,
                recentre=recentre,
            )
            about["test"] = tested.record
        else:
            notices = list(design.notices)
            splits = scheme.splits(design, lambda message: notices.append(notice(message)))
            design = replace(design, notices=tuple(notices))
            if permutations:
                Shuffler.of(design)  # A design that cannot be permuted is refused before any work.
            run = Run.of(request, design, resources, lineup.bases.values(), len(splits) * (1 + permutations))
            run.note_unused_options(lineup.bases)
            experiment = run.experiment(lineup)
            sets = run.folds(splits)
            studied = sets.parts[0].study
            predictions = experiment.cross_validate(splits, sets)
            if permutations:
                tests = permutation_tests(experiment, design, scheme, (splits, predictions), permutations)
            validation = Validation.of(design, splits, predictions, seed)
            if scheme.folds != "batch":
                held_out_batches = hold_out_batches(experiment, design, validation)
            about = run.describe(
                methods=list(lineup.entries),
                joined=lineup.joined,
                folds=scheme.folds,
                repeats=splits[-1].repeat,
                permutations=permutations,
            )
        sample_map = SampleMap.of(new_samples(studied), run.design)
        exhibits = EvaluationExhibits.of(
            validation, design.cohort if test is None else tested.cohort, specs, sample_map
        )
    result = Evaluation(
        validation.predictions_table(),
        validation.metrics_table(),
        validation.by_class_table(),
        validation.differences_table(),
        tests,
        about | validation.scoring.record() | {"inputs": hashes.records()},
        exhibits,
        held_out_batches,
        model,
    )
    if out is not None:
        result.save(out, report)
    return result
