"""Ridge regression from the samples' inner products, with weighted samples and an intercept that bears no penalty."""

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT, solver
from omicsgpu.messages import checkpoint


def kernel_ridge(kernels: Array, targets: Array, weights: Array, penalties: Array) -> tuple[Array, Array]:
    """Duals (problems × penalties × outputs × samples), which sum to zero, and their intercepts.

    Args:
        kernels: problems × samples × samples.
        targets: problems × outputs × samples.
        weights: problems × samples. They sum to 1, and a sample of weight 0 takes no part.
        penalties: problems × any number. They are relative to a sample's mean squared distance from the centre,
            so that no unit matters, and to the weight that each sample would have if all weighed the same.
    """
    xp = device_of(kernels).xp
    takes_part = weights > 0
    squares = (kernels.diagonal(axis1=1, axis2=2) * weights).sum(axis=1, keepdims=True)
    spread = squares - ((weights[:, None, :] @ kernels)[:, 0] * weights).sum(axis=1, keepdims=True)
    # Identical samples leave only rounding error, which a penalty of its own size would blow up.
    spread = xp.where(spread > 1e-12 * xp.maximum(squares, 1.0), spread, 1.0)
    relative_weights = weights * takes_part.sum(axis=1, keepdims=True)
    ridges = xp.where(takes_part, spread / xp.maximum(relative_weights, 1e-100), LEFT_OUT)
    sides = xp.concatenate([targets, xp.ones(weights[:, None].shape)], axis=1)
    solutions = []
    for column in range(penalties.shape[1]):
        checkpoint()
        solutions.append(solver(kernels, ridges[:, None] * penalties[:, column, None, None])(sides))
    solved = xp.stack(solutions, axis=1)
    sums = solved.sum(axis=3, keepdims=True)
    intercepts = sums[:, :, :-1] / sums[:, :, -1:]
    return solved[:, :, :-1] - intercepts * solved[:, :, -1:], intercepts[..., 0]
