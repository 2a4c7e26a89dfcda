"""The two forms in which each problem can have a kernel matrix of its own."""

from collections.abc import Callable
from dataclasses import dataclass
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
        return (duals[:, None, :] @ self.matrices)[:, 0]

    def among(self, samples: Array) -> Array:
        problems = device_of(samples).xp.arange(len(samples))[:, None, None]
        return self.matrices[problems, samples[:, :, None], samples[:, None, :]]

    def solver(self, diagonals: Array) -> Callable[[Array], Array]:
        return solver(self.matrices, diagonals)


@dataclass(frozen=True, eq=False)
class FactoredKernels:
    """The inner products of `coordinates`, which are problems × samples × a few factors."""

    coordinates: Array

    def take(self, problems: Array) -> "FactoredKernels":
        return FactoredKernels(self.coordinates[problems])

    def diagonal(self) -> Array:
        return (self.coordinates * self.coordinates).sum(axis=2)

    def times(self, duals: Array) -> Array:
        normals = duals[:, None, :] @ self.coordinates
        return (self.coordinates @ normals.transpose(0, 2, 1))[:, :, 0]

    def among(self, samples: Array) -> Array:
        chosen = self.coordinates[device_of(samples).xp.arange(len(samples))[:, None], samples]
        return chosen @ chosen.transpose(0, 2, 1)

    def solver(self, diagonals: Array) -> Callable[[Array], Array]:
        """By Woodbury's identity, which leaves a system of factors × factors."""
        xp = device_of(diagonals).xp
        roots = xp.sqrt(diagonals)[:, None, :]
        scaled = self.coordinates / roots.transpose(0, 2, 1)
        turned = scaled.transpose(0, 2, 1)
        solve_small = solver(turned @ scaled, xp.ones(turned.shape[:2]))

        def solve(sides: Array) -> Array:
            sides = sides / roots
            explained = scaled @ solve_small(sides @ scaled).transpose(0, 2, 1)
            return (sides - explained.transpose(0, 2, 1)) / roots

        return solve


Kernels: TypeAlias = FullKernels | FactoredKernels


def kernels_of(coordinates: Array) -> Kernels:
    _, n_samples, n_factors = coordinates.shape
    if n_factors <= _MOST_FACTORS * n_samples:
        return FactoredKernels(coordinates)
    return FullKernels(coordinates @ coordinates.transpose(0, 2, 1))
