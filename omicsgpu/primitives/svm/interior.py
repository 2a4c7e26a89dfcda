"""The solver for any kernel, singular or not: Mehrotra's interior-point method.

It takes 10 to 25 factorisations whatever the problem, and ends near enough to the optimum to tell which duals
lie on a bound. Arrays of slacks and multipliers have the lower bound and the upper one on their middle axis.
"""

from collections.abc import Callable

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.svm.kernels import Kernels
from omicsgpu.primitives.svm.optimality import Box

_MOST_STEPS = 60
_GAP = 1e-10
_TO_BOUNDARY = 0.995
_DAMPING = 1e-11
"""This share of the kernel's diagonal is added to it in each step, for stability. It does not move the optimum."""


def _start(box: Box) -> tuple[Array, Array, Array]:
    """Duals well inside the box, with their slacks, and multipliers that are large beside a margin of 1."""
    xp = device_of(box.signs).xp
    duals = 0.2 * (box.low + box.high)
    # A sample that takes no part gets a slack of 1 and no multiplier.
    slacks = xp.stack([duals - box.low, box.high - duals], axis=1) + (box.signs == 0)[:, None]
    return duals, slacks, 10 * abs(duals)[:, None] / slacks


def _step_lengths(slack_changes: Array, multiplier_changes: Array) -> Array:
    """How far each problem can go, up to a whole step, given the changes as shares of the present values."""
    xp = device_of(slack_changes).xp
    steepest = xp.minimum(slack_changes, multiplier_changes).min(axis=(1, 2), keepdims=True)
    return 1 / xp.maximum(steepest / -_TO_BOUNDARY, 1.0)


def _balanced_solver(
    solve: Callable[[Array], Array], forces: Array, duals: Array
) -> tuple[Array, Callable[[Array], Array]]:
    """Newton's step under these forces that brings the duals' sum to zero, and what more forces would add to it."""
    xp = device_of(forces).xp
    both = solve(xp.stack([forces, xp.ones(forces.shape)], axis=1))
    across = both[:, 1] / both[:, 1].sum(axis=1, keepdims=True)

    def correction(more: Array) -> Array:
        change = solve(more[:, None])[:, 0]
        return change - across * change.sum(axis=1, keepdims=True)

    return both[:, 0] - across * (both[:, 0] + duals).sum(axis=1, keepdims=True), correction


def interior_point(kernels: Kernels, box: Box) -> Array:
    """Duals near the optimum. Those that are heading for a bound are put on it."""
    xp = device_of(box.signs).xp
    outward = xp.asarray([[1.0], [-1.0]])
    takes_part = abs(box.signs)
    shares = (takes_part / (2 * takes_part.sum(axis=1, keepdims=True)))[:, None]
    damping = _DAMPING * kernels.diagonal() + 1e-30 + LEFT_OUT * (1 - takes_part)
    duals, slacks, multipliers = _start(box)
    for _ in range(_MOST_STEPS):
        checkpoint()
        gaps = slacks * multipliers
        gap = (gaps * shares).sum(axis=(1, 2), keepdims=True)
        largest = abs(duals).max(axis=1)[:, None, None]
        going = gap > _GAP * largest
        if not going.any():
            break
        diagonals = (multipliers / slacks).sum(axis=1) + damping
        forces = box.signs - kernels.times(duals)
        # Taking off the intercept, as the free samples see it, keeps the digits of what is left.
        freedom = 1 / diagonals
        forces -= (forces * freedom).sum(axis=1, keepdims=True) / freedom.sum(axis=1, keepdims=True)
        change, correction = _balanced_solver(kernels.solver(diagonals), forces, duals)

        # The plain Newton step shows how far the gap can fall, and the correction aims there.
        per_slack = outward / slacks
        slack_changes = change[:, None] * per_slack
        multiplier_changes = -1 - slack_changes
        length = _step_lengths(slack_changes, multiplier_changes)
        curvature = gaps * slack_changes * multiplier_changes
        reached = gap * (1 - length) + length**2 * (curvature * shares).sum(axis=(1, 2), keepdims=True)
        aims = (reached**3 / gap**2 - curvature) * takes_part[:, None]
        change += correction((aims * per_slack).sum(axis=1))

        slack_changes = change[:, None] * per_slack
        multiplier_changes = (aims / (gaps + 1e-300) - 1 - slack_changes) * takes_part[:, None]
        length = _step_lengths(slack_changes, multiplier_changes) * going
        duals += length[:, 0] * change
        slacks *= 1 + length * slack_changes
        multipliers *= 1 + length * multiplier_changes
    on_bound = slacks < multipliers * largest
    return xp.where(on_bound[:, 0], box.low, xp.where(on_bound[:, 1], box.high, duals)).clip(
        box.low, box.high
    )
