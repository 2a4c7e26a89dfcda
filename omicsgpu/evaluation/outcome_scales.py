"""Noticing new samples whose times or values are in other units than training's, such as days for months."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from omicsgpu.data.outcome import Outcome, Survival, Values

_LONGER = 3
_OTHER_SPREAD = 6
"""Half of the step from months to years."""
_FEWEST_FOR_SPREAD = 10
_FAR = 4
"""In standard deviations of the training values."""


def other_scale(trained: Mapping[str, Any], outcome: Outcome) -> str | None:
    """A notice, if this outcome is plainly on another scale than the one whose `record` is `trained`."""
    has_spread = len(outcome.codes) >= _FEWEST_FOR_SPREAD
    if isinstance(outcome, Survival):
        longest = trained["longest_time"]
        are_long = np.quantile(outcome.time, 0.9, method="lower") > _LONGER * longest
        are_short = has_spread and _OTHER_SPREAD * outcome.time.max() < longest
        if are_long or are_short:
            return (
                f"The new samples' times go up to {outcome.time.max():g}, and training's to {longest:g}. If their "
                "units differ, as days and months do, the Brier score is wrong: give the times in training's units."
            )
    if isinstance(outcome, Values):
        known = trained["value"]
        values = outcome.values
        middle = np.median(values)
        is_outside = not known["least"] <= middle <= known["most"]
        is_far = is_outside and abs(middle - known["mean"]) > _FAR * known["sd"]
        is_spread_alike = 1 / _OTHER_SPREAD < values.std() / known["sd"] < _OTHER_SPREAD
        if is_far or (has_spread and not is_spread_alike):
            return (
                f"The new samples' values run from {values.min():g} to {values.max():g}, and training's from "
                f"{known['least']:g} to {known['most']:g}. If their units differ, or only one set is logs, all "
                "metrics but the correlation are wrong: give the values on training's scale."
            )
    return None
