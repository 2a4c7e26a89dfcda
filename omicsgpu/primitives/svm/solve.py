"""Choosing among the solvers. Every answer has passed the same test, so the choice affects only the time."""

from collections.abc import Callable

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.cuml_svc import cuml_available, cuml_dual
from omicsgpu.device.memory import batch_size
from omicsgpu.messages import logger
from omicsgpu.primitives.batches import gathered, joined, listed, scattered
from omicsgpu.primitives.eigen import falling_eigh
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.svm.active_set import active_set
from omicsgpu.primitives.svm.admm import admm
from omicsgpu.primitives.svm.forms import FullKernels, Kernels, kernels_of
from omicsgpu.primitives.svm.interior import interior_point
from omicsgpu.primitives.svm.optimality import Box, judge

_FEWEST_STEPS = 8
_MOST_PATIENCE = 200
_CUML_ACCEPTED = 1e-2


def _uses_cuml(limits: Array, single: bool) -> bool:
    """cuML solves one problem at a time, so it serves a single fit and never a batch of folds."""
    return single and device_of(limits).is_cuda and cuml_available()


def _from_cuml(kernels: Kernels, box: Box) -> Array | None:
    """cuML's duals for one problem, if they are near the optimum. It can stop early without saying so."""
    device = device_of(box.signs)
    limits = to_host(box.low + box.high)[0]
    kernel = kernels.among(device.xp.arange(len(limits))[None])[0]
    found = cuml_dual(kernel, np.sign(limits), np.abs(limits))
    if found is None:
        return None
    duals = device.put(found[None]).clip(box.low, box.high)
    optimality = judge(
        box, duals, box.signs - kernels.times(duals[:, None])[:, 0], device.xp.sqrt(abs(kernels.diagonal()))
    )
    gap = float(optimality.rising.max() - optimality.falling.min())
    if gap <= _CUML_ACCEPTED and np.isfinite(found).all():
        return duals
    logger.warning("cuML's SVC stopped %.2g short of the optimum, so the built-in solver took over.", gap)
    return None


def _solve_apart(
    kernels_among: Callable[[Array, Array], Kernels],
    limits: Array,
    width: int,
    single: bool,
    start: Array | None,
) -> tuple[Array, Array]:
    """Solve each problem on a kernel of its own samples, from `start` if given. `width` bounds a kernel's rank."""
    device = device_of(limits)
    with_cuml = _uses_cuml(limits, single)
    n_members = int((limits != 0).sum(axis=1).max())
    size = 1 if with_cuml else batch_size(8 * n_members * (3 * min(width, n_members) + 40), device)
    all_duals = []
    intercepts = []
    for first in range(0, len(limits), size):
        problems = device.xp.arange(first, min(first + size, len(limits)))
        samples, _ = listed(limits[problems] != 0)
        kernels = kernels_among(problems, samples)
        box = Box.of(gathered(limits[problems], samples))
        near = None if start is None else gathered(start[problems], samples)
        if near is None and with_cuml:
            near = _from_cuml(kernels, box)
        if near is None:
            near = interior_point(kernels, box)
        duals, intercept = active_set(kernels, box, near)
        all_duals.append(scattered(duals, samples, limits.shape[1]))
        intercepts.append(intercept)
    return joined(all_duals), joined(intercepts)


def solve_on_coordinates(
    coordinates: Array, owners: Array, limits: Array, *, single: bool = False
) -> tuple[Array, Array]:
    """Duals and intercepts. Problem p has the samples × factors `coordinates[owners[p]]`."""

    def kernels_among(problems: Array, samples: Array) -> Kernels:
        return kernels_of(coordinates[owners[problems, None], samples])

    return _solve_apart(kernels_among, limits, coordinates.shape[2], single, None)


def _coordinates(kernel: Array, rank: int) -> Array:
    """Samples × factors with these inner products, whose rank is at most `rank`. No whole eigh is needed."""
    device = device_of(kernel)
    directions = np.random.default_rng(0).standard_normal((len(kernel), rank + 4))
    span = device.xp.linalg.qr(kernel @ device.put(directions))[0]
    values, vectors = falling_eigh(span.T @ (kernel @ span))
    return span @ (vectors * device.xp.sqrt(device.xp.maximum(values, 0.0)))


def solve_on_products(
    products: InnerProducts, limits: Array, n_features: int, *, single: bool = False
) -> tuple[Array, Array]:
    """Duals and intercepts, from the inner products of all samples in `n_features` features."""
    xp = device_of(limits).xp
    n_problems, n_samples = limits.shape
    if products.left is None and 2 * (n_features + 4) <= n_samples:
        coordinates = _coordinates(products.shared, n_features)[None]
        return solve_on_coordinates(coordinates, xp.zeros(n_problems, int), limits, single=single)

    def solve_apart(chosen: Array, start: Array | None) -> tuple[Array, Array]:
        def kernels_among(problems: Array, samples: Array) -> Kernels:
            return FullKernels(products.take(chosen[problems]).among(samples))

        return _solve_apart(kernels_among, limits[chosen], n_samples, single, start)

    # How many steps of ADMM take as long as one factorisation of a problem's own kernel. With many classes, few.
    n_members = int((limits != 0).sum(axis=1).max())
    per_factorisation = (n_members + 100) ** 3 // (3 * n_samples**2)
    if _uses_cuml(limits, single) or per_factorisation < _FEWEST_STEPS:
        return solve_apart(xp.arange(n_problems), None)
    patience = min(2 * per_factorisation, _MOST_PATIENCE)
    duals, intercepts, optimal, settled = admm(products, limits, patience=patience, most_steps=3 * patience)
    for chosen, start in ((~optimal & settled, duals), (~optimal & ~settled, None)):
        rest = xp.flatnonzero(chosen)
        if len(rest):
            duals[rest], intercepts[rest] = solve_apart(rest, None if start is None else start[rest])
    return duals, intercepts
