"""`audit`: is this result real?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.files import PathLike
from omicsgpu.data.replicates import distinctive_samples
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.audit import Probes
from omicsgpu.evaluation.exhibits import Signals
from omicsgpu.evaluation.experiment import Experiment
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.held_out_batches import HeldOutBatches, hold_out_batches
from omicsgpu.evaluation.metric_names import bounds
from omicsgpu.evaluation.permutation import PermutationTest, Shuffler, permutation_tests
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.evaluation.verdicts import REFERENCE_METHODS, AuditFindings
from omicsgpu.io.output import write_json, write_table
from omicsgpu.messages import InputError, require_whole
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.panel import GP, PanelMethod
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.classify.svm import SVM
from omicsgpu.methods.lineup import Entry, Lineup
from omicsgpu.methods.naming import specs_of
from omicsgpu.methods.select.gra import GRA
from omicsgpu.methods.spec import MethodSettings, MethodSpec
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.report.files import Reported, prepare_results
from omicsgpu.report.outcome_words import scoring_for
from omicsgpu.report.wording import Wording
from omicsgpu.study.splits import Splits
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
        verdict: the answer, in a few sentences.
        checks: each check's score, interval and meaning; NaN where it could not be run. `metric` names the score.
        duplicates: pairs of samples that are equal or nearly so.
        permutation: the method's permutation test; None where no outcomes can be exchanged.
        about: the cohort, settings, device, versions and notices, and the score of guessing as `chance`.
        signals: what the figure of DCA draws from; None unless the outcome is classes.
        held_out_batches: the method's result with each batch held out, if there are a few large ones.
    """

    verdict: str
    checks: pd.DataFrame
    duplicates: pd.DataFrame
    permutation: PermutationTest | None
    about: dict[str, Any]
    signals: Signals | None
    held_out_batches: HeldOutBatches | None
    _command = "audit"

    @property
    def metric(self) -> str:
        """`balanced_accuracy`, `r2` or `concordance`."""
        return scoring_for(self.about["cohort"]).headline

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.checks.set_index('check')[self.metric].round(3).to_string()}"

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


def _duplicates(probes: Probes, layers: Mapping[str, Run]) -> pd.DataFrame:
    """With layers, each pair has the first one that shows it."""
    table = _pairs_table(probes.design, probes.duplicates(probes.whole))
    if not layers:
        return table
    tables = [table.assign(layer=MAIN_LAYER)]
    for name, run in layers.items():
        is_distinctive = distinctive_samples(run.design.cohort)
        pairs = [pair for pair in probes.duplicates(run.whole()) if is_distinctive[list(pair[:2])].all()]
        tables.append(_pairs_table(probes.design, pairs).assign(layer=name))
    return pd.concat(tables).drop_duplicates(["sample", "twin"], ignore_index=True)


def _pairs_table(design: Design, found: list[tuple[int, int, float]]) -> pd.DataFrame:
    pairs = np.array(found).reshape(-1, 3)
    samples, twins = pairs[:, :2].astype(int).T
    twins_outcome = design.outcome.take(twins).columns()
    return pd.DataFrame(
        {
            "sample": design.cohort.sample_ids[samples],
            "twin": design.cohort.sample_ids[twins],
            **design.outcome.take(samples).columns(),
            **{f"twin_{name}": column for name, column in twins_outcome.items()},
            "relative_distance": pairs[:, 2],
            "kept_together": design.groups[samples] == design.groups[twins],
        }
    )


def _audited(method: Any) -> dict[str, MethodSpec]:
    """Under the catalogue's spelling, unless the name asks for clinical columns too."""
    [(title, spec)] = specs_of([method]).items()
    return {title if title.endswith(CLINICAL) else spec.name or title: spec}


def _with_references(audited: Lineup, design: Design) -> tuple[Lineup, str]:
    """With the methods that the leaks are measured against, on the main matrix; and which of those selects features."""
    if design.outcome.kind == "classes":
        selecting = "gra-gp"
        references = {name: Entry(name, name) for name in REFERENCE_METHODS}
    else:
        selecting = f"panel:{MAIN_LAYER}" if design.cohort.layers else "panel"
        references = {selecting: Entry("panel", "panel", is_joint=True)}
    bases = specs_of([entry.base for entry in references.values()])
    return Lineup(audited.entries | references, audited.bases | bases), selecting


def _probed(probes: Probes, settings: MethodSettings) -> dict[str, list[Prediction]]:
    """The controls that the cohort allows, and the leaks."""
    probed = {"batch_only": probes.batch_only(), "depth_only": probes.depth_only()}
    if probes.design.outcome.kind == "classes":
        selecting = PanelMethod(GRA(settings.filter), GP(equal_priors=settings.equal_priors), settings.top)
        probed["selected_first"] = probes.selected_first(selecting)
        published = probes.published(np.argsort(probes.design.places), settings.dca, settings.seed)
        probed |= {f"published_{name}": result for name, result in published.items()}
    else:
        panel = SmallPanel(settings.top, settings.filter, settings.seed)
        probed["selected_first"] = probes.panel_chosen_first(panel)
    return {name: result for name, result in probed.items() if result is not None}


def _permutation_test(
    experiment: Experiment,
    design: Design,
    scheme: Scheme,
    observed: tuple[Splits, Mapping[str, Sequence[Prediction]]],
    n_permutations: int,
) -> PermutationTest | None:
    """Of the first entry, if the design allows one."""
    try:
        Shuffler.of(design)
    except InputError:
        return None
    title = next(iter(experiment.entries))
    return permutation_tests(experiment.only(title), design, scheme, observed, n_permutations)[title]


def _checks_table(findings: AuditFindings) -> pd.DataFrame:
    meanings = findings.meanings()
    rows = [
        (name, title, *findings.scores.get(name, [np.nan] * 3), meanings[name])
        for name, title in findings.titles().items()
    ]
    return pd.DataFrame(rows, columns=["check", "title", findings.metric, "low", "high", "meaning"])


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
    """Put the leak-free result beside permuted outcomes, technical covariates and the protocols that leak.

    For classes, this is the one command whose result depends on the file's order, which the published protocol reads.

    Args:
        method: what is audited: a name, or a scikit-learn classifier.
    """
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, priors=priors, seed=seed)
    scheme = Scheme(folds, repeats, seed)
    asked = _audited(method)
    require_whole("permutations", permutations, 1)
    if out is not None:
        prepare_results(out, [*FILES, _BATCHES.name], request.files, report=report)
    hashes = InputHashes(large=report and out is not None)
    with request.opened() as (design, resources):
        splits = scheme.splits(design)
        audited = request.lineup(asked, design)
        lineup, selecting = _with_references(audited, design)
        title, spec = next(iter(lineup.specs.items()))
        run = Run.of(
            request, design, resources, [*lineup.bases.values(), *[spec] * permutations], len(splits)
        )
        run.note_unused_options({title: spec} if spec.needs_counts else {})
        hashes.add(design.cohort, request.data, request.reading)
        training_sets = run.folds(splits)
        experiment = run.experiment(lineup)
        predictions = experiment.cross_validate(splits, training_sets)
        crossed = Validation.of(design, splits, predictions, seed)
        held_out = None if scheme.folds == "batch" else hold_out_batches(experiment, design, crossed)
        test = _permutation_test(experiment, design, scheme, (splits, predictions), permutations)
        svm = SVM(equal_priors=request.settings.equal_priors)
        probes = Probes(run.design, run.whole(), training_sets, splits, svm, seed)
        probed = Validation.of(design, splits, _probed(probes, request.settings), seed)
        duplicates = _duplicates(probes, run.layers)
        signals = None
        if design.outcome.kind == "classes":
            signals = Signals.of(probes.whole.study, run.design, request.settings.dca)

    metric = crossed.scoring.headline
    metrics = nested(crossed.metrics_table()) | nested(probed.metrics_table())
    scores = {name: bounds(metrics[name][metric]) for name in (*predictions, *probed.predictions)}
    if test is not None:
        scores["permuted"] = (test.permuted.mean(), *np.quantile(test.permuted, [0.025, 0.975]))
    if held_out is not None:
        scores["batches_held_out"] = held_out.headline
    findings = AuditFindings(
        metric=metric,
        chance=crossed.scoring.chance,
        entries=lineup.entries,
        selecting=selecting,
        scores=scores,
        test=test,
        held_out=held_out,
        confounded=design.confounded,
        n_duplicates=int((~duplicates["kept_together"]).sum()),
    )
    about = run.describe(
        method=title,
        methods={own: each.name for own, each in lineup.specs.items()},
        joined=audited.joined,
        folds=folds,
        repeats=splits[-1].repeat,
        permutations=permutations,
    )
    about["chance"] = findings.chance
    about["inputs"] = hashes.records()
    sentences = [findings.verdict()]
    if design.covariates is not None:
        differences = crossed.differences_table().to_dict("records")
        from omicsgpu.report.parts import Parts  # It loads the code of pages, which most audits do without.

        sentences.append(Parts(Wording(about), metrics, differences).answer())
    if held_out is not None and held_out.much_worse:
        sentences.append(held_out.warning)
    result = Audit(" ".join(sentences), _checks_table(findings), duplicates, test, about, signals, held_out)
    if out is not None:
        result.save(out, report)
    return result
