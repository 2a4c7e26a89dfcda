"""The solver for any kernel, singular or not: Mehrotra's interior-point method.

It takes 10 to 25 factorisations whatever the problem, and ends near enough to the optimum to tell which duals
lie on a bound. Arrays of slacks and multipliers have the lower bound and the upper one on their middle axis,
and the other arrays a middle axis of one.
"""

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.svm.forms import Kernels
from omicsgpu.primitives.svm.optimality import Box

_MOST_STEPS = 60
_GAP = 1e-9
_TO_BOUNDARY = 0.995
_DAMPING = 1e-11
"""This share of the kernel's diagonal is added to it in each step, for stability. It does not move the optimum."""


def _step_lengths(steepest: Array) -> Array:
    """How far each problem can go, up to a whole step, given its changes as shares of the present values."""
    return -_TO_BOUNDARY / steepest.min(axis=(1, 2), keepdims=True).clip(None, -_TO_BOUNDARY)


def _total(values: Array) -> Array:
    return values.sum(axis=(1, 2), keepdims=True)


def interior_point(kernels: Kernels, box: Box) -> Array:
    """Duals near the optimum. Those that are heading for a bound are put on it."""
    xp = device_of(box.signs).xp
    signs, low, high = (part[:, None] for part in box)
    inward = xp.asarray([[1.0], [-1.0]])
    ones = xp.ones(signs.shape)
    takes_part = abs(signs)
    left_out = 1 - takes_part
    n_bounds = 2 * _total(takes_part)
    damping = _DAMPING * kernels.diagonal()[:, None] + 1e-30 + LEFT_OUT * left_out

    # Start well inside the box, with multipliers that are large beside a margin of 1.
    # A sample that takes no part gets a slack of 1 and no multiplier.
    duals = 0.2 * (low + high)
    slacks = xp.concatenate([duals - low, high - duals], axis=1) + left_out
    multipliers = 10 * abs(duals) / slacks
    intercepts = xp.zeros(n_bounds.shape)
    for _ in range(_MOST_STEPS):
        checkpoint()
        gaps = slacks * multipliers
        gap = _total(gaps)
        largest = abs(duals).max(axis=2, keepdims=True)
        going = gap > _GAP * n_bounds * largest
        if not going.any():
            break
        solve = kernels.solver((multipliers / slacks).sum(axis=1, keepdims=True) + damping)
        forces = signs - kernels.times(duals) - intercepts
        both = solve(xp.concatenate([forces, ones], axis=1))
        change = both[:, :1]
        # Moving the intercept moves the duals along this, which is how each step brings their sum to zero.
        across = both[:, 1:]
        reach = _total(across)
        shift = _total(change + duals) / reach
        change = change - shift * across
        intercepts += shift

        # The plain Newton step shows how far the gap can fall, and the correction aims there.
        per_slack = inward / slacks
        slack_changes = change * per_slack
        multiplier_changes = -1 - slack_changes
        length = _step_lengths(xp.minimum(slack_changes, multiplier_changes))
        curvature = gaps * slack_changes * multiplier_changes
        share_left = 1 - length + length**2 * _total(curvature) / gap
        aims = (share_left**3 * gap / n_bounds - curvature) * takes_part
        correction = solve((aims * per_slack).sum(axis=1, keepdims=True))
        change += correction - _total(correction) / reach * across

        slack_changes = change * per_slack
        multiplier_changes = aims / (gaps + left_out) - takes_part - slack_changes
        length = _step_lengths(xp.minimum(slack_changes, multiplier_changes)) * going
        duals += length * change
        slacks *= 1 + length * slack_changes
        multipliers *= 1 + length * multiplier_changes
    on_bound = slacks < multipliers * largest
    duals = xp.where(on_bound[:, 0], box.low, xp.where(on_bound[:, 1], box.high, duals[:, 0]))
    return duals.clip(box.low, box.high)
