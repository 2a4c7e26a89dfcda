"""The CPU body of `moments`: sums over cells, and then sums of those.

A *cell* is the samples that no subset of one family tells apart. A training fold and five inner folds of two
classes are twelve subsets but ten cells, which do not overlap: a fifteenth of a matrix product's work.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from omicsgpu.device.jit import aligned, compiled

_TILE = 32
"""The features that are summed together. A row of a tile has their values, and then their squares."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell c has `samples[sample_starts[c]:sample_starts[c + 1]]`, and a subset has its `cells` likewise."""

    samples: ndarray
    sample_starts: ndarray
    cells: ndarray
    cell_starts: ndarray

    @classmethod
    def of(cls, members: ndarray, families: ndarray) -> "Cells":
        n_subsets, n_samples = members.shape
        family_of = np.unique(families, return_inverse=True)[1]
        within_family = np.zeros((family_of.max() + 1, n_samples), np.int64)
        _split(members, family_of, within_family)
        counts = within_family.max(axis=1)
        cell_of = (np.cumsum(counts) - counts)[:, None] + within_family - 1

        places = np.flatnonzero(within_family)
        places = places[np.argsort(cell_of.flat[places], kind="stable")]
        sample_starts = np.searchsorted(cell_of.flat[places], np.arange(counts.sum() + 1))

        # A subset has a cell if it has that cell's first sample.
        is_first = np.zeros(within_family.shape, bool)
        is_first.flat[places[sample_starts[:-1]]] = True
        subsets, firsts = np.nonzero(members & is_first[family_of])
        cell_starts = np.searchsorted(subsets, np.arange(n_subsets + 1))
        cells = cell_of[family_of[subsets], firsts]
        return cls(
            (places % n_samples).astype(np.uint32), sample_starts, cells.astype(np.uint32), cell_starts
        )

    def average(self, values: ndarray, centres: ndarray, sizes: ndarray, result: ndarray) -> None:
        by_sample = aligned((values.shape[1], 2 * _TILE), np.float64)
        by_cell = aligned((len(self.sample_starts) - 1, 2 * _TILE), np.float64)
        plan = self.samples, self.sample_starts, self.cells, self.cell_starts
        _average(np.ascontiguousarray(values), centres, *plan, sizes, by_sample, by_cell, result)


@compiled()
def _split(members: ndarray, family_of: ndarray, cells: ndarray) -> None:
    """Number each family's cells from 1, by splitting them with each subset. A sample in no subset keeps 0."""
    n_samples = members.shape[1]
    numbers = np.empty((n_samples + 1, 2), np.int64)
    for subset in range(len(members)):
        own = cells[family_of[subset]]
        numbers[:] = -1
        numbers[0, 0] = n_cells = 0
        for i in range(n_samples):
            side = int(members[subset, i])
            if numbers[own[i], side] < 0:
                n_cells += 1
                numbers[own[i], side] = n_cells
            own[i] = numbers[own[i], side]


@compiled(forceinline=True)
def _add_rows(table: ndarray, rows: ndarray, total: ndarray) -> None:
    width = len(total)
    for f in range(width):
        total[f] = 0.0
    # Four rows at a time, to load and store the total less often.
    for k in range(len(rows) // 4):
        a = rows[4 * k]
        b = rows[4 * k + 1]
        c = rows[4 * k + 2]
        d = rows[4 * k + 3]
        for f in range(width):
            total[f] += (table[a, f] + table[b, f]) + (table[c, f] + table[d, f])
    for row in rows[len(rows) - len(rows) % 4 :]:
        for f in range(width):
            total[f] += table[row, f]


@compiled()
def _average(
    values: ndarray,
    centres: ndarray,
    samples: ndarray,
    sample_starts: ndarray,
    cells: ndarray,
    cell_starts: ndarray,
    sizes: ndarray,
    by_sample: ndarray,
    by_cell: ndarray,
    result: ndarray,
) -> None:
    total = np.empty(2 * _TILE)
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        tile_centres = centres[start : start + _TILE]
        for i in range(len(by_sample)):
            for f in range(len(tile)):
                value = tile[f, i] - tile_centres[f]
                by_sample[i, f] = value
                by_sample[i, _TILE + f] = value * value
        for cell in range(len(by_cell)):
            _add_rows(by_sample, samples[sample_starts[cell] : sample_starts[cell + 1]], by_cell[cell])
        for subset in range(len(sizes)):
            _add_rows(by_cell, cells[cell_starts[subset] : cell_starts[subset + 1]], total)
            means = result[0, subset, start:]
            squares = result[1, subset, start:]
            for f in range(len(tile)):
                means[f] = total[f] / sizes[subset]
                squares[f] = total[_TILE + f] / sizes[subset]
