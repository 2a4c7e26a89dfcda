"""How much a linear classifier flatters the samples that it was fitted on, without fitting it again.

The classifier is a combination of its *support* samples. Left out, a sample would be replaced by the nearest affine
combination of the others, so its score would lose its dual times its squared distance from them. For the SVM this is
the span rule of Vapnik and Chapelle, which is exact while the other support vectors stay the same.

That squared distance is one over the diagonal of the kernel's inverse, taken among the vectors that sum to zero.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.cholesky import LEFT_OUT, solver
from omicsgpu.device.linalg import column_dots, inverse_cholesky
from omicsgpu.device.memory import batch_size
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.batches import blocks, gathered, listed, scattered
from omicsgpu.primitives.products import InnerProducts

_RIDGE = 1e-9
"""As a share of the samples' spread. It keeps a kernel of low rank invertible, and its distances near zero."""
_LEAST_DISTANCE = 1e-2
"""As a share of the spread. Where all squared distances are above this, no problem's own ridge would matter."""
_FEWEST_SHARING = 8


def _inverse_factors(kernels: Array, real: Array) -> tuple[Array, Array, Array]:
    """F and s, such that the inverse among the `real` samples is Fᵀ F − sᵀ s; and each problem's spread."""
    xp = device_of(kernels).xp
    shares = real / xp.maximum(real.sum(axis=1, keepdims=True), 1)
    squares = (kernels.diagonal(axis1=1, axis2=2) * shares).sum(axis=1, keepdims=True)
    spread = squares - ((shares[:, None, :] @ kernels)[:, 0] * shares).sum(axis=1, keepdims=True)
    spread = xp.maximum(spread, 1e-3 * squares + 1e-50)
    # A constant changes nothing among the vectors that sum to zero, and makes a centred kernel invertible.
    kernels += (spread * shares.max(axis=1, keepdims=True))[:, :, None]
    factors = inverse_cholesky(kernels, xp.where(real, _RIDGE * spread, LEFT_OUT), often=False)
    ones = factors.sum(axis=2)[:, None, :]
    return factors, ones @ factors / xp.sqrt((ones * ones).sum(axis=2, keepdims=True)), spread


def _each_apart(
    products: InnerProducts, groups: Array | None, some: Array, duals: Array, support: Array
) -> Array:
    """The losses in the problems that `some` lists, each from the inverse among its own support."""
    xp = device_of(duals).xp
    samples, real = listed(support)
    factors, sums, spread = _inverse_factors(products.take(some).among(samples), real)
    own_duals = gathered(duals, samples) * real[:, None, :]
    floors = xp.where(real, _RIDGE / spread, 1.0)[:, None, :]
    if groups is None:
        losses = own_duals / (column_dots(factors, factors) - sums * sums + floors)
    else:
        inverses = factors.transpose(0, 2, 1) @ factors - sums.transpose(0, 2, 1) * sums
        own_groups = groups[samples]
        inverses *= own_groups[:, :, None] == own_groups[:, None, :]
        losses = solver(inverses, floors)(own_duals)
    return scattered(losses, samples, support.shape[1])


def _shared_inverse(kernel: Array) -> Array | None:
    """The inverse among all samples, unless some lie nearly in the span of the others."""
    everyone = device_of(kernel).xp.ones((1, len(kernel)), bool)
    factors, sums, spread = _inverse_factors(kernel[None].copy(), everyone)
    inverse = factors[0].T @ factors[0] - sums[0].T * sums[0]
    return inverse if float(inverse.diagonal().max() * spread[0, 0]) < 1 / _LEAST_DISTANCE else None


def _from_shared(inverse: Array, some: Array, duals: Array, support: Array) -> Array:
    """The same by the block-inverse formula, which factorises only the few samples outside a problem's support.

    All problems share the inverse, so it does not matter which of them `some` lists.
    """
    xp = device_of(duals).xp
    others, real = listed(~support)
    factors = inverse_cholesky(blocks(inverse, others, others), xp.where(real, 0.0, LEFT_OUT), often=False)
    removed = factors @ inverse.take(others, axis=0)
    diagonals = inverse.diagonal() - column_dots(removed, removed)
    return duals / xp.where(support[:, None, :], diagonals, np.inf)


def optimism(
    products: InnerProducts, duals: Array, support: Array, groups: np.ndarray, n_features: int
) -> Array:
    """What each sample's score would lose if its group were left out: problems × outputs × samples, like `duals`.

    `support` is problems × samples, and `groups` has each sample's code, on the host.
    """
    device = device_of(duals)
    n_samples = len(groups)
    sizes = to_host(support.sum(axis=1))
    # Support samples that outnumber the features lie in each other's span, and lose nothing.
    problems = np.flatnonzero(sizes <= n_features + 1)
    are_single = len(np.unique(groups)) == n_samples
    solve: Callable[[Array, Array, Array], Array]
    solve = partial(_each_apart, products, None if are_single else device.put(groups))
    n_values = int(sizes.max()) ** 2
    may_share = are_single and products.left is None and len(problems) >= _FEWEST_SHARING
    if (
        may_share
        and 2 * sizes.min() > n_samples
        and (inverse := _shared_inverse(products.shared)) is not None
    ):
        solve = partial(_from_shared, inverse)
        n_values = n_samples * int(n_samples - sizes.min())
    result = device.xp.zeros(duals.shape)
    step = batch_size(8 * 3 * n_values + 1, device)
    for start in range(0, len(problems), step):
        checkpoint()
        some = device.put(problems[start : start + step])
        result[some] = solve(some, duals[some], support[some])
    return result
