"""`predict`: what a saved model says of new samples."""

from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from omicsgpu.data.files import PathLike, prepare_file, replacing
from omicsgpu.data.layer_options import files_named
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.scored_calls import ScoredCalls
from omicsgpu.io.output import write_table
from omicsgpu.model.loading import load_model
from omicsgpu.model.model import Model
from omicsgpu.model.prevalence import Prevalence
from omicsgpu.report.beside import remove_beside, wants_page, write_beside


def predict(
    model: Model | PathLike,
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    allow_missing: bool = False,
    prevalence: Prevalence | None = None,
    recentre: bool = False,
    times: Sequence[float] | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """`Model.predict`, for a model or its file.

    The table's `attrs` hold the `priors` that its probabilities assume. Where samples have labels of the model's
    classes they also hold `metrics` and `by_class`, as in `metrics.json`.

    Args:
        out: a file for the table.
        report: whether a page goes beside that file: calls.html for calls.tsv.
    """
    if out is not None:
        prepare_file(out, [model, data, *files_named(options)])
    loaded = model if isinstance(model, Model) else load_model(model)
    loaded = loaded.with_annotation(options.pop("annotation", None))
    priors = dict(zip(loaded.classes, loaded.priors(prevalence).tolist(), strict=True))
    html = None
    mix = loaded.mix(prevalence) if recentre else None
    with loaded.opened(data, allow_missing, options, mix) as runs:
        cohort = runs.cohort
        hashes = InputHashes(large=True)
        if has_page := wants_page(out, report):
            hashes.add(cohort, data, options)
            hashes.add_file("model", model)
        table, notices = loaded.calls(runs, prevalence, times)
        scored = ScoredCalls.of(loaded, cohort, table)
        if has_page:
            from omicsgpu.report.prediction_page import EXPLAINED, PredictionPage, listed_samples

            contributions = loaded.contributions(runs.among(listed_samples(loaded, table)), EXPLAINED)
            notices = [*cohort.notices, *notices, *([] if scored is None else scored.notices)]
            html = PredictionPage(
                loaded, table, scored, contributions, priors, notices, hashes.records()
            ).html()
    if out is not None:
        with replacing(out) as temporary:
            write_table(table, temporary)
        remove_beside(out, "predict")
        if html is not None:
            write_beside(out, "predict", html)
    table.attrs = {"priors": priors, **({} if scored is None else scored.record)}
    return table
