"""Fitting one linear model to many features, by ordinary or weighted least squares, on either device.

Patients are absorbed by subtracting each one's mean, so hundreds of them cost no more than one intercept.
Values are features × rows.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from omicsgpu.device.arrays import Array, Device, checked_linalg, device_of
from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.differential.terms import averaging, summing, within_blocks

_DENSE_COLUMNS = 16
"""Up to this many columns, a dense product is faster than a sparse one on the CPU."""


class Estimates(NamedTuple):
    """Features × contrasts: each contrast and its unscaled standard error. And each feature's residual variance."""

    contrasts: Array
    errors: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The matrices by which values and weights are multiplied, from the right. Wide ones are sparse on the host.

    Attributes:
        pooling: samples to rows; None where rows are samples.
        block_means: rows to each block's mean; None where there is one block, which `basis` then spans.
        blocks: each row's block, from 0.
        basis: orthonormal, of the model's columns less their block means.
        estimator: rows to the contrasts, without weights.
        sums: rows to their sums in each block, then to their sums times each term's column.
        products: rows to their sums in each block; then the same times each term's column; then to their sums
            times the columns of every two terms.
    """

    degrees_of_freedom: int
    contrasts: Array
    pooling: Any
    block_means: Any
    blocks: Array
    basis: Array
    estimator: Array
    sums: Any
    products: Any

    @classmethod
    def of(cls, model: LinearModel) -> "LeastSquares":
        columns = within_blocks(model.columns, model.blocks)
        basis = np.linalg.qr(columns)[0]
        by_block = summing(model.blocks)
        has_blocks = by_block.shape[0] > 1
        terms = sparse.csr_array(model.columns.T)
        products = [by_block, _times_each(by_block, model.columns), _times_each(terms, model.columns)]
        return cls(
            degrees_of_freedom=model.degrees_of_freedom,
            contrasts=model.contrasts,
            pooling=None if model.pooling is None else _from_the_right(model.pooling),
            block_means=_from_the_right(averaging(model.blocks)) if has_blocks else None,
            blocks=np.unique(model.blocks, return_inverse=True)[1],
            basis=basis if has_blocks else np.column_stack([basis, np.full(len(basis), len(basis) ** -0.5)]),
            estimator=(model.contrasts @ np.linalg.pinv(columns)).T,
            sums=_from_the_right(sparse.vstack([by_block, terms], "csr")),
            products=_from_the_right(sparse.vstack(products, "csr")),
        )

    @property
    def width(self) -> int:
        """How many values fitting holds for each feature, in its largest arrays."""
        return len(self.blocks) + self.products.shape[1]

    def on(self, device: Device) -> "LeastSquares":
        if not device.is_cuda:
            return self
        moved: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            value = value.toarray() if sparse.issparse(value) else value
            moved[field.name] = device.put(value) if isinstance(value, np.ndarray) else value
        return LeastSquares(**moved)

    def rows(self, values: Array) -> Array:
        return values if self.pooling is None else values @ self.pooling

    def fitted(self, values: Array) -> Array:
        """The fitted values, without weights."""
        fitted = (values @ self.basis) @ self.basis.T
        if self.block_means is not None:
            fitted += (values @ self.block_means).take(self.blocks, axis=1)
        return fitted

    def variances(self, values: Array) -> Array:
        """Each feature's residual variance, without weights."""
        residuals = self.fitted(values)
        residuals -= values
        return _dot_rows(residuals, residuals) / self.degrees_of_freedom

    def ordinary(self, values: Array) -> Estimates:
        xp = device_of(values).xp
        contrasts = values @ self.estimator
        errors = xp.broadcast_to(xp.linalg.norm(self.estimator, axis=0), contrasts.shape)
        return Estimates(contrasts, errors, self.variances(values))

    def weighted(self, values: Array, residuals: Array, weights: Array) -> Estimates:
        """`residuals` are those without weights. They are what is fitted here, as a correction to that fit.

        Little of their sum of squares is then explained, so the rest can be found by subtraction.
        """
        device = device_of(values)
        xp = device.xp
        n_features = len(values)
        n_terms = self.contrasts.shape[1]
        n_blocks = self.sums.shape[1] - n_terms
        weighted_residuals = weights * residuals
        block_sums, term_sums = xp.split(weighted_residuals @ self.sums, [n_blocks], axis=1)
        cuts = [n_blocks, n_blocks * (1 + n_terms)]
        block_weights, crossed, term_products = xp.split(weights @ self.products, cuts, axis=1)

        # The normal equations, with the blocks eliminated.
        roots = xp.sqrt(block_weights)
        block_parts = block_sums / roots
        crossed = xp.ascontiguousarray(crossed.reshape(n_features, n_terms, n_blocks) / roots[:, None])
        left = term_products.reshape(n_features, n_terms, n_terms) - crossed @ crossed.transpose(0, 2, 1)
        right = term_sums - (crossed @ xp.ascontiguousarray(block_parts)[:, :, None])[:, :, 0]
        with checked_linalg(device):
            inverse = xp.linalg.inv(left)
        corrections = (inverse * right[:, None]).sum(axis=2)

        explained = (block_parts**2).sum(axis=1) + (corrections * right).sum(axis=1)
        squares = xp.maximum(_dot_rows(weighted_residuals, residuals) - explained, 0)
        return Estimates(
            contrasts=values @ self.estimator + corrections @ self.contrasts.T,
            errors=xp.sqrt((inverse @ self.contrasts.T * self.contrasts.T).sum(axis=1)),
            variances=squares / self.degrees_of_freedom,
        )


def _times_each(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Copies of the matrix, one under another, each multiplied along its rows by one of the columns."""
    stacked = sparse.vstack([matrix.multiply(column[None]) for column in columns.T], "csr")
    stacked.eliminate_zeros()
    return stacked


def _from_the_right(matrix: sparse.csr_array) -> Any:
    return matrix.T if matrix.shape[0] > _DENSE_COLUMNS else matrix.T.toarray()


def _dot_rows(first: Array, second: Array) -> Array:
    return device_of(first).xp.einsum("fi,fi->f", first, second)
