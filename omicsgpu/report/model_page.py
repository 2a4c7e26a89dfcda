"""The page of `train`."""

from collections.abc import Sequence

import numpy as np

from omicsgpu.data.files import PathLike
from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.base import Prediction
from omicsgpu.model.model import Model
from omicsgpu.options import CLINICAL
from omicsgpu.report import common, model_tables, sample_figures, shared_charts
from omicsgpu.report.beside import write_beside
from omicsgpu.report.canvas import styled
from omicsgpu.report.curves import HeldOut
from omicsgpu.report.measured_charts import measured_chart
from omicsgpu.report.page import Block, Chart, Page
from omicsgpu.report.parts import Parts
from omicsgpu.report.wording import About, Wording


def _scores_chart(held_out: HeldOut, method: str) -> Chart:
    validation = held_out.validation
    first = [fold for fold, split in enumerate(validation.splits) if split.repeat == 1]
    prediction = Prediction.joined([validation.predictions[method][fold] for fold in first])
    labels = held_out.labels[: len(prediction.scores)]
    positive = validation.positive
    scored = labels if positive is None else np.full(len(labels), positive)
    figure = sample_figures.scores_by_class(
        prediction.scores[np.arange(len(labels)), scored],
        labels,
        validation.classes,
        axis=("Held-out score for", "its own class" if positive is None else validation.classes[positive]),
        ringed=("called wrongly", prediction.predicted != labels),
    )
    caption = (
        "Each point is a training sample, as scored in the first repeat by a model that had not seen it."
    )
    return Chart("scores", "Where each sample lies", caption, figure)


def _charts(validation: Validation, words: Wording) -> list[Block]:
    if not words.are_classes:
        return [measured_chart(validation, words.column)]
    held_out = HeldOut(validation)
    return [
        _scores_chart(held_out, words.title),
        *shared_charts.curve_charts(held_out, words.about["metrics"]),
        shared_charts.confusion_chart(held_out),
    ]


def model_page(model: Model, validation: Validation, inputs: Sequence[About]) -> Page:
    about = model.about
    words = Wording({**about, "inputs": inputs})
    method = words.settings["method"]
    names = {title: CLINICAL if title == CLINICAL else method for title in validation.predictions}
    answer = f"The model's method, {words.title}, had {model_tables.validated(model)}. {Parts.of_model(about).answer()}"
    others = {title: name for title, name in names.items() if title != words.title}
    paragraph = [
        words.cohort(),
        words.preprocessing(names),
        f"We trained {words.results({words.title: method})}, on all the samples.",
        f"We validated it beside {words.results(others)}." if others else "",
        words.joining(),
        words.outcome.fitting,
        words.filtering([method]),
        words.operating_point() or words.thresholds(names),
        words.validation(),
    ]
    sections: dict[str, list[Block]] = {
        "The model": model_tables.model_blocks(model),
        "Validation": [*model_tables.validation_blocks(model), *_charts(validation, words)],
        **common.closing(words, paragraph, words.steps(names)),
    }
    return Page(
        "Model", answer.rstrip() + common.caveat(about), common.facts(words), about["notices"], sections
    )


def write_model_report(model: Model, validation: Validation, out: PathLike, inputs: Sequence[About]) -> None:
    """Write the page beside the model's file, `out`. `inputs` are the records of `InputHashes`."""
    with styled():
        page = model_page(model, validation, inputs)
        html = page.html(page.images())
    write_beside(out, "train", html)
