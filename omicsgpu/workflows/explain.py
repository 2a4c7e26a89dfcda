"""`explain`: which features does a model use, and why did it say that of this sample?"""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from omicsgpu.data.files import PathLike, drafting, holding, prepare_folder
from omicsgpu.data.layer_options import files_named
from omicsgpu.engine.running import Options
from omicsgpu.io.output import write_table
from omicsgpu.model.explanation import Explanation
from omicsgpu.model.loading import load_model
from omicsgpu.model.model import EXPLAINED, Model

FILES = ("weights.tsv", "contributions.tsv", "formula.tsv")


def _write(folder: Path, tables: Mapping[str, pd.DataFrame | None]) -> None:
    """A table that this run lacks is removed, so that the folder holds one run's files."""
    with ExitStack() as stack:
        drafts = []
        for name, table in tables.items():
            if table is not None:
                drafts.append(stack.enter_context(drafting(folder / name)))
                write_table(table, drafts[-1].temporary)
        with holding(folder):
            for draft in drafts:
                draft.publish()
            for name, table in tables.items():
                if table is None:
                    (folder / name).unlink(missing_ok=True)


def explain(
    model: Model | PathLike,
    data: Any = None,
    *,
    out: PathLike | None = None,
    top: int = EXPLAINED,
    allow_missing: bool = False,
    **options: Unpack[Options],
) -> Explanation:
    """`Model.explain`, for a model or its file. Writes the tables into the folder `out`, if that is given."""
    if out is not None:
        prepare_folder(out, FILES, [model, data, *files_named(options)])
    loaded = model if isinstance(model, Model) else load_model(model)
    result = loaded.explain(
        None if isinstance(data, list) and not data else data, top=top, allow_missing=allow_missing, **options
    )
    if out is not None:
        tables = dict(zip(FILES, (result.weights, result.contributions, result.formula), strict=True))
        _write(Path(out), tables)
    return result
