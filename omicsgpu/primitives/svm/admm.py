"""The quickest solver, for problems that share a well-conditioned kernel: the alternating direction method.

One inverse of K + ρI serves every problem, so a step for all of them is one matrix product and a clip.
"""

import numpy as np

from omicsgpu.device.arrays import Array, checked_linalg, device_of
from omicsgpu.device.cholesky import inverse
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.svm.optimality import Box, judge

_RELAXATION = 1.8
_FIRST_STEPS = 30
_SAMPLES_FOR_PENALTY = 1000
_EIGENVALUE_FLOOR = 1e-3
"""As a share of their mean. Without it, a kernel's zero eigenvalues would send the geometric mean to zero."""


def _penalty(kernel: Array) -> float:
    """ρ: the geometric mean of the kernel's eigenvalues, among its first samples if there are many."""
    device = device_of(kernel)
    block = kernel[:_SAMPLES_FOR_PENALTY, :_SAMPLES_FOR_PENALTY]
    floor = _EIGENVALUE_FLOOR * max(float(block.diagonal().mean()), 1e-12)
    with checked_linalg(device):
        factor = device.xp.linalg.cholesky(block + floor * device.xp.eye(len(block)))
    return float(np.exp(2 * float(device.xp.log(factor.diagonal()).mean())))


def _resolvents(products: InnerProducts, penalty: float) -> InnerProducts:
    """Each problem's inverse of K + ρI among the vectors that sum to zero, by Woodbury's identity."""
    xp = device_of(products.shared).xp
    shared = inverse(products.shared, penalty)
    sums = shared.sum(axis=0)
    shared -= sums[:, None] * (sums / sums.sum())
    if products.left is None or products.right is None:
        return InnerProducts(shared)
    left = InnerProducts(shared).times(products.left)
    right = InnerProducts(shared).times(products.right)
    small = xp.eye(left.shape[1]) + products.right @ left.transpose(0, 2, 1)
    return InnerProducts(shared, left, -xp.linalg.solve(small, right))


def admm(products: InnerProducts, limits: Array, most_steps: int) -> tuple[Array, Array, Array]:
    """Duals, intercepts, and whether each problem reached the optimum within about `most_steps`."""
    xp = device_of(limits).xp
    box = Box.of(limits)
    penalty = _penalty(products.shared)
    resolvents = _resolvents(products, penalty)
    lengths = xp.sqrt(abs(products.diagonal())) * abs(box.signs)
    drift = _RELAXATION * resolvents.times(box.signs)
    all_duals = xp.zeros(limits.shape)
    intercepts = xp.zeros(len(limits))
    solved = xp.zeros(len(limits), bool)
    active = xp.arange(len(limits))
    # One vector holds the state: clipped to the box it is the duals, and the rest is their multipliers.
    state = xp.zeros(limits.shape)
    duals = xp.zeros(limits.shape)
    n_steps = 0
    while n_steps < most_steps:
        more_steps = max(_FIRST_STEPS - n_steps, n_steps // 3)
        for _ in range(more_steps):
            checkpoint()
            reflected = duals + duals
            reflected -= state
            step = resolvents.times(reflected)
            step *= penalty
            step -= duals
            step *= _RELAXATION
            state += step
            state += drift
            duals = xp.minimum(xp.maximum(state, box.low), box.high)
        n_steps += more_steps
        verdict = judge(box, duals, box.signs - products.times(duals), lengths)
        all_duals[active] = duals
        intercepts[active] = verdict.intercepts
        solved[active] = verdict.optimal
        rest = xp.flatnonzero(~verdict.optimal)
        if not len(rest):
            break
        box, products, resolvents = box.take(rest), products.take(rest), resolvents.take(rest)
        active, state, duals, drift, lengths = (
            array[rest] for array in (active, state, duals, drift, lengths)
        )
    return all_duals, intercepts, solved
