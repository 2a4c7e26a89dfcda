"""Anderson mixing, which speeds up a batch of fixed-point iterations.

An iteration maps a state to a *target*, and has a *residual* that is zero at the fixed point. The next state
is the blend of the recent targets whose residuals best cancel.

Here a state has a long part, which stays on its device, and two hyperparameters. Those and the few inner
products that decide the blend are on the host, where small systems cost less than a GPU's launches.
"""

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host

DEPTH = 8
_RIDGE = 1e-10
# What a unit of a hyperparameter's step counts for, beside a unit of the long residual.
_STEP_WEIGHT = 4.0
# A blend may take the hyperparameters this far from the plain step.
_MAX_LEAP = 0.5
# A shorter leap than this corrects the cavities' error, which may well be downhill.
_SMALL_LEAP = 0.005


class History:
    """The last `DEPTH` targets and residuals of each problem, in a ring."""

    def __init__(self, like: Array) -> None:
        self._device = device_of(like)
        n_problems = len(like)
        self._targets = self._device.xp.zeros((n_problems, DEPTH, like.size // n_problems))
        self._residuals = self._device.xp.zeros_like(self._targets)
        self._hyperparameters = np.zeros((n_problems, DEPTH, 2))
        self._steps = np.zeros((n_problems, DEPTH, 2))
        self._products = np.zeros((n_problems, DEPTH, DEPTH))
        self._in_use = np.zeros((n_problems, DEPTH), dtype=bool)
        self._latest = -1

    def add(
        self, target: Array, residual: Array, hyperparameters: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """Record a sweep, in which `step` led to `hyperparameters`. Returns the long residual's length."""
        latest = self._latest = (self._latest + 1) % DEPTH
        residual = residual.reshape(len(step), -1)
        self._targets[:, latest] = target.reshape(len(step), -1)
        self._residuals[:, latest] = residual
        self._hyperparameters[:, latest] = hyperparameters
        self._steps[:, latest] = _STEP_WEIGHT * step
        self._in_use[:, latest] = True
        products = to_host(self._residuals @ residual[:, :, None])[:, :, 0]
        self._products[:, latest] = products
        self._products[:, :, latest] = products
        return np.sqrt(products[:, latest])

    def forget(self, problems: np.ndarray | slice = slice(None)) -> None:
        """Keep only the latest sweep of these problems."""
        self._in_use[problems] = np.arange(DEPTH) == self._latest

    def keep(self, problems: np.ndarray) -> None:
        on_device = self._device.put(problems)
        self._targets = self._targets[on_device]
        self._residuals = self._residuals[on_device]
        self._hyperparameters = self._hyperparameters[problems]
        self._steps = self._steps[problems]
        self._products = self._products[problems]
        self._in_use = self._in_use[problems]

    def blend(self, gradient: np.ndarray) -> tuple[Array, np.ndarray]:
        """The next state's two parts. `gradient` is of what the hyperparameters are to maximise."""
        plain = np.eye(DEPTH)[self._latest]
        extra = self._best_shares() - plain
        leap = np.einsum("bk,bkh->bh", extra, self._hyperparameters)
        distance = np.abs(leap).max(axis=1)
        # Mixing seeks any zero of the gradient, even a saddle. A leap downhill is turned round, and ends
        # the history that misled it.
        move = self._steps[:, self._latest] / _STEP_WEIGHT + leap
        downhill = (np.vecdot(move, gradient) < 0) & (distance > _SMALL_LEAP)
        self.forget(downhill)
        extent = np.where(downhill, -1.0, 1.0) * _MAX_LEAP / np.maximum(distance, _MAX_LEAP)
        shares = plain + extent[:, None] * extra
        hyperparameters = self._hyperparameters[:, self._latest] + extent[:, None] * leap
        return self._device.put(shares[:, None]) @ self._targets, hyperparameters

    def _best_shares(self) -> np.ndarray:
        """The shares, with a sum of one, that give the shortest blend of residuals."""
        products = self._products + self._steps @ self._steps.mT
        lengths = np.sqrt(np.einsum("bii->bi", products))
        scale = self._in_use / np.maximum(lengths, 1e-100)
        cosines = products * scale[:, :, None] * scale[:, None] + _RIDGE * np.eye(DEPTH)
        shares = scale * np.linalg.solve(cosines, scale[:, :, None])[:, :, 0]
        return shares / shares.sum(axis=1, keepdims=True)
