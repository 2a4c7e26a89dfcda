"""The exact solver, which finishes what the others bring near: an active-set method.

Each round puts the free samples on the margin by one linear solve. It then fixes a dual that this would take
past its bound, or else frees the sample that is furthest on the wrong side of the margin.
"""

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT, solver
from omicsgpu.messages import ConvergenceError, checkpoint
from omicsgpu.primitives.batches import gathered, listed, scattered
from omicsgpu.primitives.svm.forms import Kernels
from omicsgpu.primitives.svm.optimality import TOLERANCE, Box, Optimality, judge

ROUNDS_PER_SAMPLE = 100


def _newton_steps(kernels: Kernels, free: Array, wanted: Array, duals: Array, lengths: Array) -> Array:
    """The step that brings the free samples onto the margin and the duals' sum to zero.

    Where the kernel is singular, a small ridge makes it a long step downhill, which a bound then stops.
    """
    xp = device_of(duals).xp
    samples, real = listed(free)
    squares = xp.maximum(gathered(lengths, samples) ** 2, 1e-12)
    # Take off the intercept, which would drown the rest. Short samples know it best, so they weigh most.
    shares = real / squares + 1e-100
    forces = gathered(wanted, samples)
    forces -= (forces * shares).sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
    # Adding a constant changes nothing on steps of a fixed sum, and mends the rank that centring took.
    constant = real.sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
    systems = kernels.among(samples) + constant[:, :, None]
    solve = solver(systems, xp.where(real, 1e-11 * (squares + constant), LEFT_OUT)[:, None])
    both = solve(xp.stack([forces, xp.ones(forces.shape)], axis=1))
    # The second solution is how the duals follow the intercept: enough of it brings their sum to zero.
    excess = both[:, 0].sum(axis=1, keepdims=True) + duals.sum(axis=1, keepdims=True)
    steps = both[:, 0] - both[:, 1] * (excess / both[:, 1].sum(axis=1, keepdims=True))
    return scattered(steps * real, samples, duals.shape[1])


def _advance(box: Box, duals: Array, steps: Array) -> tuple[Array, Array]:
    """The duals after as much of the steps as the box allows, and which of them met a bound."""
    xp = device_of(duals).xp
    walls = xp.where(steps > 0, box.high, box.low)
    moving = steps != 0
    room = xp.where(moving, (walls - duals) / xp.where(moving, steps, 1.0), np.inf)
    least = room.min(axis=1, keepdims=True)
    stopped = room <= xp.minimum(least * (1 + 1e-9), 1.0)
    return xp.where(stopped, walls, duals + xp.minimum(least, 1.0) * steps), stopped


def _freed(optimality: Optimality, free: Array, duals: Array) -> Array:
    """In each problem whose free samples have settled on the margin, the sample that is furthest on its wrong side.

    With no free sample there is no margin to judge by, so the worst on either side are freed together.
    If neither is wrong, all that is amiss is the duals' sum, and only the one that can mend it is freed.
    """
    xp = device_of(free).xp
    highest = xp.where(free, optimality.rising, -np.inf).max(axis=1, keepdims=True)
    lowest = xp.where(free, optimality.falling, np.inf).min(axis=1, keepdims=True)
    no_margin = xp.isinf(highest) | xp.isinf(lowest)
    # The optimality's intercept is halfway between the two worst samples, so it lies toward the worse of them.
    rises = optimality.intercepts[:, None] > (xp.where(no_margin, 0.0, highest) + lowest) / 2
    are_wrong = (optimality.rising.max(axis=1) > optimality.falling.min(axis=1))[:, None]
    rises = xp.where(no_margin, duals.sum(axis=1, keepdims=True) < 0, rises)
    both = no_margin & are_wrong
    samples = xp.arange(free.shape[1])
    raised = (samples == optimality.rising.argmax(axis=1)[:, None]) & (rises | both)
    lowered = (samples == optimality.falling.argmin(axis=1)[:, None]) & (~rises | both)
    return (raised | lowered) & (highest - lowest <= TOLERANCE / 4)


def active_set(kernels: Kernels, box: Box, start: Array) -> tuple[Array, Array]:
    """The optimal duals and intercepts, from any duals within the box."""
    xp = device_of(start).xp
    all_duals = xp.empty(start.shape)
    intercepts = xp.empty(len(start))
    active = xp.arange(len(start))
    duals = start
    free = box.inside(duals)
    lengths = xp.sqrt(abs(kernels.diagonal())) * abs(box.signs)
    wanted = box.signs - kernels.times(duals[:, None])[:, 0]
    for _ in range(ROUNDS_PER_SAMPLE * start.shape[1]):
        checkpoint()
        duals, stopped = _advance(box, duals, _newton_steps(kernels, free, wanted, duals, lengths))
        wanted = box.signs - kernels.times(duals[:, None])[:, 0]
        optimality = judge(box, duals, wanted, lengths)
        all_duals[active] = duals
        intercepts[active] = optimality.intercepts
        rest = xp.flatnonzero(~optimality.optimal)
        if not len(rest):
            return all_duals, intercepts
        if not optimality.precise.all():
            raise ConvergenceError(
                "The SVM cannot be solved in float64: the classes overlap, and the values are too large for its C. "
                "Give values on the log scale, check --scale, or lower C."
            )
        free &= ~stopped
        blocked = stopped.any(axis=1) & free.any(axis=1)
        free |= _freed(optimality, free, duals) & ~blocked[:, None]
        if len(rest) < len(active):
            kernels = kernels.take(rest)
            box = box.take(rest)
            active, duals, free, lengths, wanted = (
                array[rest] for array in (active, duals, free, lengths, wanted)
            )
    raise ConvergenceError("The SVM did not converge. Check the values' --scale, or choose another method.")
