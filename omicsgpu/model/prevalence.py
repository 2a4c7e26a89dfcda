"""Probabilities for a population in which the classes are not equally common."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from omicsgpu.data.names import folded
from omicsgpu.messages import InputError, listing

Prevalence: TypeAlias = float | str | Mapping[str, float]
"""The positive class's share; or each class's, as a dict or as `CLASS=P,...`."""


def _named_shares(prevalence: Prevalence, positive: str | None) -> dict[str, object]:
    if isinstance(prevalence, Mapping):
        return {str(name): share for name, share in prevalence.items()}
    if isinstance(prevalence, str) and "=" in prevalence:
        parts = [part.rpartition("=") for part in prevalence.split(",")]
        return {name: share for name, _, share in parts}
    if positive is None:
        raise InputError("With more than two classes, give --prevalence for each, as CLASS=P,CLASS=P,...")
    return {positive: prevalence}


def class_shares(prevalence: Prevalence, classes: Sequence[str], positive: str | None) -> np.ndarray:
    """Each class's share. One class may be left out, and gets the rest.

    >>> class_shares("b=0.25", ["a", "b"], "b").tolist(), class_shares(0.25, ["a", "b"], "a").tolist()
    ([0.75, 0.25], [0.25, 0.75])
    """
    places = {folded(name): place for place, name in enumerate(classes)}
    shares = np.full(len(classes), np.nan)
    for name, share in _named_shares(prevalence, positive).items():
        if folded(name) not in places:
            raise InputError(
                f"--prevalence names {name!r}, which is no class. Choose from {listing(classes, 30)}."
            )
        shares[places[folded(name)]] = _share(share)
    if np.isnan(shares).sum() == 1:
        shares[np.isnan(shares)] = 1 - np.nansum(shares)
    if not ((shares > 0).all() and abs(shares.sum() - 1) <= 0.02):
        raise InputError(
            f"--prevalence must give shares that sum to 1, for all of {listing(classes, 30)} or all but one."
        )
    return shares / shares.sum()


def _share(given: Any) -> float:
    try:
        share = float(given)
    except (TypeError, ValueError):
        share = np.nan
    if not 0 < share < 1:
        raise InputError(f"--prevalence must be above 0 and below 1, such as 0.05, not {given!r}.")
    return share
