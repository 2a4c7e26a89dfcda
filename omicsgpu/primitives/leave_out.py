"""How much a linear classifier flatters the samples that it was fitted on, without fitting it again.

The classifier is a combination of its *support* samples. Left out, a sample would be replaced by the nearest affine
combination of the others, so its score would lose its dual times its squared distance from them. For the SVM this is
the span rule of Vapnik and Chapelle (2000), which is exact while the other support vectors stay the same.
"""

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT, solver
from omicsgpu.device.linalg import column_dots, inverse_cholesky
from omicsgpu.primitives.batches import gathered, listed, scattered
from omicsgpu.primitives.products import InnerProducts

_RIDGE = 1e-6
"""As a share of the samples' spread. It keeps a kernel of low rank invertible, and its distances near zero."""


def optimism(products: InnerProducts, duals: Array, support: Array, groups: Array | None) -> Array:
    """What each sample's score would lose if its group were left out: problems × outputs × samples, like `duals`.

    `support` is problems × samples. `groups` has a code for each sample; None leaves each out alone.
    """
    xp = device_of(duals).xp
    samples, real = listed(support)
    kernels = products.among(samples)
    shares = real / xp.maximum(real.sum(axis=1, keepdims=True), 1)
    squares = (kernels.diagonal(axis1=1, axis2=2) * shares).sum(axis=1, keepdims=True)
    spread = squares - ((shares[:, None, :] @ kernels)[:, 0] * shares).sum(axis=1, keepdims=True)
    ridges = _RIDGE * xp.maximum(spread, 1e-4 * squares + 1e-100)
    factors = inverse_cholesky(kernels, xp.where(real, ridges, LEFT_OUT))
    # The inverse among the vectors that sum to zero is factors.T @ factors less sums.T @ sums.
    ones = factors.sum(axis=2)[:, None, :]
    sums = ones @ factors / xp.sqrt((ones * ones).sum(axis=2, keepdims=True))
    own_duals = gathered(duals, samples) * real[:, None, :]
    floors = xp.where(real, 1e-12 / (spread + ridges), 1.0)[:, None, :]
    if groups is None:
        losses = own_duals / (column_dots(factors, factors) - sums * sums + floors)
    else:
        inverses = factors.transpose(0, 2, 1) @ factors - sums.transpose(0, 2, 1) * sums
        own_groups = groups[samples]
        inverses *= own_groups[:, :, None] == own_groups[:, None, :]
        losses = solver(inverses, floors)(own_duals)
    return scattered(losses, samples, support.shape[1])
