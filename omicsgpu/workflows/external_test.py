"""`evaluate --test`: train on one cohort, and predict another."""

from dataclasses import dataclass, replace
from typing import Any

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.design import Design
from omicsgpu.data.roles import with_columns
from omicsgpu.engine.running import Resources
from omicsgpu.evaluation.external import External, in_test_cohort
from omicsgpu.evaluation.results import Validation
from omicsgpu.io.layers import with_layers
from omicsgpu.messages import notice
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.lineup import Lineup
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.model.intake import expecting, layers_to_read, read_by_measure, with_own_columns
from omicsgpu.model.model import Assessment, Model
from omicsgpu.model.prevalence import Prevalence
from omicsgpu.model.runs import FEWEST_RECENTRED
from omicsgpu.study.splits import groups_per_class
from omicsgpu.workflows.run import Request, Run
from omicsgpu.workflows.train import trained_models, validated_models

_SHIFTED_SHARE = 0.25
"""With more of its samples shifted than this, a cohort is."""


def _options_for(training: Cohort, data: Any, reading: dict[str, Any], normalize: str | None) -> Any:
    reading = expecting(
        data, reading, training.scale, asks=training.has_whole_counts, ranks=normalize == "rank"
    )
    return {**reading, "known_features": training.feature_ids}


def read_test(data: Any, design: Design, request: Request, layer: Any, **reading: Any) -> Cohort:
    """As `predict` reads it for a model of this design."""
    training = design.cohort
    asked = layers_to_read(data, layer, training.layers, "--test-layer")
    layers = {
        name: (own, _options_for(training.layers[name], own, {"scale": scale}, None))
        for name, (own, scale) in asked.items()
    }
    columns = {role: design.columns.get(role) for role in ("value", "time", "event")}
    covariates = None if design.covariates is None else design.covariates.coding.column_names
    reading = with_own_columns(data, reading, columns | {"covariates": covariates})
    reading = _options_for(training, data, reading, request.normalize)
    with in_test_cohort():
        main = read_by_measure(data, reading, request.reading.get("measure"))
        cohort = with_layers(main, layers)
    return with_columns(cohort, design.columns)


@dataclass(frozen=True, eq=False)
class Tested:
    """What came of training on one cohort and predicting another.

    Attributes:
        specs: of the validation's methods. If the first was scored in both ways, it is there twice.
        model: the first method's, if that can be saved.
        record: `test` in metrics.json.
    """

    run: Run
    cohort: Cohort
    validation: Validation
    specs: dict[str, MethodSpec]
    model: Model | None
    record: dict[str, Any]


def _trained(run: Run, lineup: Lineup) -> tuple[dict[str, Model], Model | None]:
    title, spec = next(iter(lineup.specs.items()))
    if not spec.saved_types or groups_per_class(run.design.labels, run.design.groups).min() < 2:
        return trained_models(run, lineup), None
    models, _ = validated_models(run, lineup)
    return models, models[title]


def on_test_cohort(
    request: Request,
    design: Design,
    test: Cohort,
    resources: Resources,
    lineup: Lineup,
    *,
    prevalence: Prevalence | None,
    recentre: bool,
) -> Tested:
    notices = [f"In the test cohort: {message}" for message in test.notices]
    external = External.of(design, test, lambda message: notices.append(notice(message)))
    design = replace(external.design, notices=(*design.notices, *notices))
    run = Run.of(request, design, resources, lineup.bases.values(), 1)
    run.note_unused_options(lineup.bases)
    specs = lineup.specs
    models, saved = _trained(run, lineup)

    def assessed(title: str, *, recentre: bool, quiet: bool = False) -> Assessment:
        return external.assess(run.study, title, models[title], prevalence, recentre=recentre, quiet=quiet)

    first, *rest = specs
    headline = assessed(first, recentre=recentre)
    predictions: dict[str, Prediction] = {first: headline.prediction}
    shown = {first: specs[first]}
    verdict = headline.verdict
    beside = None
    is_shifted = (verdict.other_laboratory | verdict.far).mean() > _SHIFTED_SHARE
    if recentre or (is_shifted and external.cohort.n_samples >= FEWEST_RECENTRED):
        beside = f"{first} ({'alone' if recentre else 'recentred'})"
        predictions[beside] = assessed(first, recentre=not recentre, quiet=True).prediction
        shown[beside] = specs[first]
    predictions |= {title: assessed(title, recentre=recentre).prediction for title in rest}

    record = {
        "scale": test.scale,
        "n_samples": external.cohort.n_samples,
        **external.outcome.record(),
        "other_laboratory": int(verdict.other_laboratory.sum()),
        "far_from_training": int(verdict.far.sum()),
        "beside": beside,
    }
    validation = external.validation(predictions, request.settings.seed)
    return Tested(run, external.cohort, validation, shown | dict(specs), saved, record)
