"""Parsing a run of whole lines of a text table."""

import csv
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from omicsgpu.data.matrix import narrowed
from omicsgpu.data.names import texts
from omicsgpu.io.readers.layout import Layout
from omicsgpu.io.readers.lines import INNER_BREAK, filled, is_comment, split, with_inner_breaks
from omicsgpu.io.readers.numbers import any_numbers, whole_numbers
from omicsgpu.io.table import Fault

_NEWLINE = ord("\n")


class Piece(NamedTuple):
    """Some rows of a table. Rows and lines count from the start of the piece.

    Attributes:
        words: the cells of each column of names or annotations that was asked for, one to a line.
        ragged: the line and the number of cells of each row that does not fit the header.
        remarks: lines of prose among the rows.
        skipped: how many lines hold no row, and their characters.
    """

    values: np.ndarray
    words: list[str]
    n_lines: int
    faults: list[Fault]
    ragged: list[tuple[int, int]]
    remarks: list[str]
    skipped: tuple[int, int]


def parse(text: str, layout: Layout, word_columns: list[int]) -> Piece:
    """Parse lines in bulk. Where they are not an even grid, they are first made into one, line by line."""
    separator = layout.separator
    width = len(layout.header)
    ragged: list[tuple[int, int]] = []
    remarks: list[str] = []
    data = np.frombuffer(text.encode(), np.uint8)
    grid = _grid(data, separator, width, '"' in text)
    if grid is not None:
        n_lines = len(grid[1])
        lines = np.arange(n_lines)
        skipped = (0, 0)
    else:
        n_lines = text.count("\n")
        even, lines, n_used = _evened(text, layout, word_columns, ragged, remarks)
        skipped = (n_lines - len(lines) - even.count(INNER_BREAK), len(text) - n_used)
        if not even:
            nothing = np.empty((0, len(layout.value_columns)))
            return Piece(nothing, [""] * len(word_columns), n_lines, [], ragged, remarks, skipped)
        data = np.frombuffer(even.encode(), np.uint8)
        stops = (data == ord("\t")) | (data == _NEWLINE)
        grid = stops, np.flatnonzero(stops).reshape(-1, width)
    stops, ends = grid
    columns = layout.value_columns
    faults = []
    chosen = slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] < len(columns) else columns
    values = whole_numbers(data, ends[:, chosen]) if _only_digits(data, stops, ends, columns) else None
    if values is None:
        starts = _starts(ends, columns)
        last = ends[:, chosen]
        values, bad = any_numbers(data, starts, last, layout.decimal)
        for row, column in zip(*(part.tolist() for part in np.divmod(bad, len(columns))), strict=True):
            cell = data[starts[row, column] : last[row, column]].tobytes().decode()
            faults.append(Fault(row, column, cell[:40], int(lines[row])))
    words = [_words(data, ends, column) for column in word_columns]
    return Piece(narrowed(values), words, n_lines, faults, ragged, remarks, skipped)


def _grid(data: np.ndarray, separator: str, width: int, quoted: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Which bytes end a cell, and their positions as rows × columns; None unless the lines are all alike."""
    newline = data == _NEWLINE
    stops = (data == ord(separator)) | newline
    flat = np.flatnonzero(stops)
    n_fields, odd = divmod(len(flat), int(np.count_nonzero(newline)))
    if odd or n_fields < width:
        return None
    ends = flat.reshape(-1, n_fields)
    lengths = np.diff(ends[:, -1], prepend=-1)
    overflows = (ends[:, -1] - ends[:, width - 1] > n_fields - width).any()
    if not newline[ends[:, -1]].all() or (lengths == n_fields).any() or overflows:
        return None
    if separator == " " and (stops[0] or (stops[1:] & stops[:-1]).any()):
        return None
    if quoted:
        cells = np.searchsorted(flat, np.flatnonzero(data == ord('"')))
        if not np.array_equal(cells[0::2], cells[1::2]) or (lengths == 3 * n_fields).any():
            return None
    return stops, ends


def _evened(
    text: str, layout: Layout, word_columns: list[int], ragged: list[tuple[int, int]], remarks: list[str]
) -> tuple[str, np.ndarray, int]:
    """The rows that fit the header, set apart by tabs; the line of each; and how much of the text they were."""
    width = len(layout.header)
    needed = max([layout.value_columns[-1], layout.id_column or 0]) + 1
    rows = []
    lines = []
    n_breaks = 0
    n_used = 0
    for position, line in enumerate(with_inner_breaks(text).split("\n")):
        if not line.strip(layout.separator + " "):
            continue
        number = position + n_breaks
        n_breaks += line.count(INNER_BREAK)
        cells = split(line if layout.separator == "\t" else line.replace("\t", " "), layout.separator)
        n_filled = len(filled(cells))
        if not n_filled or (is_comment(line) and len(cells) != width):
            continue
        if n_filled <= width and len(cells) >= needed:
            cells = (cells + [""] * width)[:width]
            if '"' in line:
                cells = [cell.replace("\t", " ") for cell in cells]
                for column in set(word_columns):
                    cells[column] = '"' + cells[column].replace('"', '""') + '"'
            rows.append("\t".join(cells) + "\n")
            lines.append(number)
            n_used += len(line) + 1
        elif n_filled == 1 and " " in cells[0] and not re.search(r"[\t,; ][\d.]+[\t,; ][\d.]+$", cells[0]):
            remarks.append(cells[0][:40])
        else:
            ragged.append((number, len(cells)))
    return "".join(rows), np.array(lines), n_used


def _starts(ends: np.ndarray, columns: np.ndarray) -> np.ndarray:
    starts = ends.take(columns - 1, axis=1) + 1
    if columns[0] == 0:
        starts[:, 0] = np.append(0, starts[:-1, 0])
    return starts


def _only_digits(data: np.ndarray, stops: np.ndarray, ends: np.ndarray, columns: np.ndarray) -> bool:
    """Whether every cell of these columns is one or more digits."""
    # A byte is sound if it is a digit, or ends a cell that is not empty. One more is there to index.
    sound = np.ones(len(data) + 1, bool)
    np.less(data - np.uint8(ord("0")), 10, out=sound[:-1])
    sound[1:-1] |= stops[1:] > stops[:-1]
    breaks = np.diff(columns) > 1
    firsts = columns[np.append(True, breaks)]
    lasts = columns[np.append(breaks, True)]
    bounds = np.stack([_starts(ends, firsts), ends[:, lasts] + 1], axis=-1).ravel()
    return bool(np.logical_and.reduceat(sound, bounds)[::2].all())


def _words(data: np.ndarray, ends: np.ndarray, column: int) -> str:
    starts = _starts(ends, np.array([column]))[:, 0]
    stops = ends[:, column] + 1
    finishes = np.cumsum(stops - starts)
    # An index for each byte of the names is quicker in a wide table, and a mask over all bytes in a narrow one.
    if 16 * finishes[-1] < len(data):
        words = data[np.arange(finishes[-1]) + (stops - finishes).repeat(stops - starts)]
    else:
        runs = np.diff(np.stack([starts, stops], axis=-1).ravel(), prepend=0)
        words = data[: stops[-1]][np.tile([False, True], len(starts)).repeat(runs)]
    words[finishes - 1] = _NEWLINE
    return words.tobytes().decode()


@lru_cache(maxsize=1)
def names_in(words: str) -> np.ndarray:
    """A column's cells as names. The files of a folder all have the same, hence the cache."""
    names = words.split("\n")[:-1]
    if '"' in words:
        cells = (next(csv.reader([name.strip()], delimiter="\0")) or [""] for name in names)
        # DEXSeq quotes the gene and the exon apart.
        names = [re.sub(r':"(\w+)"$', r":\1", cell[0]).replace(INNER_BREAK, "\n") for cell in cells]
    return texts(map(str.strip, names))
