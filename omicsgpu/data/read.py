"""Reading a cohort."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import narrowed
from omicsgpu.data.names import distinct, texts
from omicsgpu.data.options import ReadOptions
from omicsgpu.data.store import is_store, open_store
from omicsgpu.messages import InputError

__all__ = ["ReadOptions", "read"]


def read(data: Any, **options: Unpack[ReadOptions]) -> Cohort:
    """Read a store, a cohort or a delimited table with its sample sheet."""
    roles = {k: str(v) for k, v in options.items() if k in ("label", "group", "batch", "positive") and v}
    if isinstance(data, Cohort) or is_store(data):
        cohort = data if isinstance(data, Cohort) else open_store(data)
        return replace(cohort, roles={**cohort.roles, **roles})
    import pandas as pd

    frame = pd.read_csv(data, sep="," if ".csv" in str(data) else "\t", index_col=0)
    columns = {}
    if (path := options.get("samples")) is not None:
        sheet = pd.read_csv(path, sep=None, engine="python", dtype=str).fillna("")
        sheet = sheet.set_index(sheet.columns[0])
        frame = frame[[name for name in frame if name in sheet.index]]
        columns = {name: texts(column) for name, column in sheet.loc[frame.columns].items()}
    values, names = narrowed(frame.to_numpy()), distinct(list(map(str, frame.index)))[0]
    scale = options.get("scale") or ("counts" if values.dtype.kind == "u" else options.get("default_scale"))
    if scale is None:
        raise InputError(f"{data} does not hold counts. Give --scale counts, linear or log.")
    kept, sizes = values.any(axis=1), values.sum(axis=0, dtype=np.float64)
    return Cohort(values[kept], names[kept], texts(frame.columns), scale, sizes, columns, roles, names[~kept])
