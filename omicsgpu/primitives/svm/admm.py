"""The quickest solver, for problems that share a well-conditioned kernel: the alternating direction method.

One inverse of K + diag(ρ) serves every problem, so a step for all of them is one matrix product and a clip.
"""

from typing import NamedTuple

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


def _penalties(kernel: Array) -> Array:
    """ρ for each sample: the geometric mean of the eigenvalues, were all samples as long as this one.

    A sample with wild values would otherwise hold up every problem that does not use it.
    """
    device = device_of(kernel)
    xp = device.xp
    squares = kernel.diagonal()
    squares = xp.maximum(squares, xp.sort(squares)[len(squares) // 2]) + 1e-12
    lengths = xp.sqrt(squares[:_SAMPLES_FOR_PENALTY])
    cosines = kernel[: len(lengths), : len(lengths)] / lengths / lengths[:, None]
    with checked_linalg(device):
        factor = xp.linalg.cholesky(cosines + _EIGENVALUE_FLOOR * xp.eye(len(lengths)))
    return squares * xp.exp(2 * xp.log(factor.diagonal()).mean())


def _resolvents(products: InnerProducts, penalties: Array) -> InnerProducts:
    """Each problem's inverse of K + diag(ρ) among the vectors that sum to zero, by Woodbury's identity."""
    xp = device_of(products.shared).xp
    shared = inverse(products.shared, penalties)
    sums = shared.sum(axis=0)
    shared -= sums[:, None] * (sums / sums.sum())
    if products.left is None or products.right is None:
        return InnerProducts(shared)
    left = InnerProducts(shared).times(products.left)
    right = InnerProducts(shared).times(products.right)
    small = xp.eye(left.shape[1]) + products.right @ left.transpose(0, 2, 1)
    return InnerProducts(shared, left, -xp.linalg.solve(small, right))


def _step(products: InnerProducts, signs: Array) -> tuple[InnerProducts, Array]:
    """All that is linear in a step: the matrices that multiply the reflected state, and a constant."""
    penalties = _penalties(products.shared)
    resolvents = _resolvents(products, penalties)
    drift = _RELAXATION * resolvents.times(signs)
    scales = _RELAXATION * penalties
    shared = resolvents.shared
    shared *= scales[:, None]
    shared.reshape(-1)[:: len(shared) + 1] -= _RELAXATION / 2
    left = None if resolvents.left is None else resolvents.left * scales
    return InnerProducts(shared, left, resolvents.right), drift


class Iterates(NamedTuple):
    """`optimal` problems are solved. Those that are `settled` seem to have the right duals on their bounds."""

    duals: Array
    intercepts: Array
    optimal: Array
    settled: Array


def admm(products: InnerProducts, limits: Array, *, patience: int, most_steps: int) -> Iterates:
    """Iterate until each problem is optimal; or, after `patience` steps, has settled; or `most_steps` are taken."""
    xp = device_of(limits).xp
    box = Box.of(limits)
    stepper, drift = _step(products, box.signs)
    lengths = xp.sqrt(abs(products.diagonal())) * abs(box.signs)
    flags = xp.zeros((2, len(limits)), bool)
    iterates = Iterates(xp.zeros(limits.shape), xp.zeros(len(limits)), flags[0], flags[1])
    active = xp.arange(len(limits))
    # One vector holds the state: clipped to the box it is the duals, and the rest is their multipliers.
    state = xp.zeros(limits.shape)
    duals = xp.zeros(limits.shape)
    n_steps = 0
    while n_steps < most_steps:
        more_steps = max(_FIRST_STEPS - n_steps, n_steps // 3)
        earlier = duals
        for _ in range(more_steps):
            checkpoint()
            reflected = duals + duals
            reflected -= state
            state *= 1 - _RELAXATION / 2
            state += stepper.times(reflected)
            state += drift
            duals = state.clip(box.low, box.high)
        n_steps += more_steps
        optimality = judge(box, duals, box.signs - products.times(duals), lengths)
        iterates.duals[active] = duals
        iterates.intercepts[active] = optimality.intercepts
        iterates.optimal[active] = optimality.optimal
        done = optimality.optimal
        if n_steps >= patience:
            settled = (box.inside(duals) != box.inside(earlier)).sum(axis=1) <= 1
            iterates.settled[active] = settled
            done = done | settled
        rest = xp.flatnonzero(~done)
        if not len(rest):
            break
        box = box.take(rest)
        products = products.take(rest)
        stepper = stepper.take(rest)
        active, state, duals, drift, lengths = (each[rest] for each in (active, state, duals, drift, lengths))
    return iterates
