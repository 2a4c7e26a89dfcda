"""`predict`: what a saved model says of new samples."""

from typing import Any, Unpack

import pandas as pd

from omicsgpu.data.files import PathLike, prepare_file, replacing
from omicsgpu.engine.running import Options
from omicsgpu.io.output import write_table
from omicsgpu.model.model import Model, load_model


def predict(
    model: Model | PathLike,
    data: Any,
    *,
    out: PathLike | None = None,
    allow_missing: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """`Model.predict`, for a model or its file. Writes the table if `out` is given."""
    if out is not None:
        prepare_file(out, [model, data, options.get("samples"), options.get("features")])
    table = (model if isinstance(model, Model) else load_model(model)).predict(
        data, allow_missing=allow_missing, **options
    )
    if out is not None:
        with replacing(out) as temporary:
            write_table(table, temporary)
    return table
