"""The two forms in which each problem can have a kernel matrix of its own.

Vectors are rows: problems × any number × samples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import solver

_MOST_FACTORS = 0.5
"""With more factors than this share of the samples, the full matrix is the quicker form."""


@dataclass(frozen=True, eq=False)
class FullKernels:
    """`matrices` are problems × samples × samples."""

    matrices: Array

    def take(self, problems: Array) -> "FullKernels":
        return FullKernels(self.matrices[problems])

    def diagonal(self) -> Array:
        return self.matrices.diagonal(axis1=1, axis2=2)

    def times(self, duals: Array) -> Array:
        return duals @ self.matrices

    def among(self, samples: Array) -> Array:
        problems = device_of(samples).xp.arange(len(samples))[:, None, None]
        return self.matrices[problems, samples[:, :, None], samples[:, None, :]]

    def solver(self, diagonals: Array) -> Callable[[Array], Array]:
        return solver(self.matrices, diagonals)


@dataclass(frozen=True, eq=False)
class FactoredKernels:
    """The inner products of `coordinates`, which are problems × samples × a few factors."""

    coordinates: Array

    @cached_property
    def _turned(self) -> Array:
        return self.coordinates.transpose(0, 2, 1)

    def take(self, problems: Array) -> "FactoredKernels":
        return FactoredKernels(self.coordinates[problems])

    def diagonal(self) -> Array:
        return (self.coordinates * self.coordinates).sum(axis=2)

    def times(self, duals: Array) -> Array:
        return duals @ self.coordinates @ self._turned

    def among(self, samples: Array) -> Array:
        chosen = self.coordinates[device_of(samples).xp.arange(len(samples))[:, None], samples]
        return chosen @ chosen.transpose(0, 2, 1)

    def solver(self, diagonals: Array) -> Callable[[Array], Array]:
        """By Woodbury's identity, which leaves a system of factors × factors."""
        xp = device_of(diagonals).xp
        roots = xp.sqrt(diagonals)
        turned = self._turned / roots
        scaled = turned.transpose(0, 2, 1)
        solve_small = solver(turned @ scaled, xp.ones((len(turned), 1, turned.shape[1])))

        def solve(sides: Array) -> Array:
            sides = sides / roots
            return (sides - solve_small(sides @ scaled) @ turned) / roots

        return solve


Kernels: TypeAlias = FullKernels | FactoredKernels


def kernels_of(coordinates: Array) -> Kernels:
    _, n_samples, n_factors = coordinates.shape
    if n_factors <= _MOST_FACTORS * n_samples:
        return FactoredKernels(coordinates)
    return FullKernels(coordinates @ coordinates.transpose(0, 2, 1))
