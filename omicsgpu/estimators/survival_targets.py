"""Survival from the forms that `y` may have."""

from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.columns import cleaned
from omicsgpu.data.events import events_in
from omicsgpu.data.names import bare, text_of, texts
from omicsgpu.data.outcome import Survival
from omicsgpu.messages import InputError, counted

_FORMS = (
    "Give a DataFrame with the columns time and event, a structured array as in scikit-survival, or two columns "
    "of which one holds only 0 and 1."
)


def _could_be_time(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and not column.dropna().isin([0, 1]).all()


def _time_and_event(y: Any) -> tuple[pd.Series, pd.Series]:
    if not isinstance(y, pd.DataFrame | np.ndarray):
        y = np.array(y, object)
    if y.ndim != (1 if isinstance(y, np.ndarray) and y.dtype.names else 2):
        raise InputError(f"y must hold each sample's time and event. {_FORMS}")
    columns = [column for _, column in pd.DataFrame(y).infer_objects().items()]
    by_name = {bare(str(column.name)): column for column in columns}
    if "time" in by_name and "event" in by_name:
        return by_name["time"], by_name["event"]
    if len(columns) == 2:
        for time, event in (columns, columns[::-1]):
            if _could_be_time(time) and not _could_be_time(event):
                return time, event
            if time.dtype.kind in "iuf" and event.dtype.kind == "b":
                return time, event
    raise InputError(f"Cannot tell which column of y is the time, and which the event. {_FORMS}")


def survival_in(y: Any) -> Survival:
    """
    >>> survival_in([[1, 20.5], [0, 31]]).time.tolist()
    [20.5, 31.0]
    """
    times, events = _time_and_event(y)
    time = pd.to_numeric(times, errors="coerce").to_numpy(float, na_value=np.nan)
    entries = cleaned(texts(map(text_of, events)))
    faults = {
        "no number as its time": ~np.isfinite(time) | (times.dtype.kind in "mM"),
        "a negative time": time < 0,
        "no entry for the event": entries == "",
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise InputError(
                f"y has {fault} for {counted(int(is_faulty.sum()), 'sample')}, first in row {is_faulty.argmax()}."
            )
    # scikit-survival's field of events is true for an event, whatever it is called.
    if events.dtype.kind == "b" and not isinstance(y, pd.DataFrame):
        return Survival(time, events.to_numpy(bool))
    try:
        return Survival(time, events_in(str(events.name), entries, "", []))
    except InputError as error:
        raise InputError(
            f"Cannot tell which entries of y's column {events.name!r} mean the event. Give a column named event, "
            "with True or 1 for the event, and False or 0 where follow-up ended first."
        ) from error
