"""A plain view of the objects in an R file, as `rdata` parses them.

`rdata`'s own conversion takes a whole workspace at once, and fails on much of Bioconductor. This view converts
only what is asked for.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, parse_data

from omicsgpu.data.names import distinct, texts
from omicsgpu.io.readers.lines import reading
from omicsgpu.messages import InputError

_NUMBERS = ("INT", "REAL")
_UTF8 = int(CharFlags.UTF8)
_LATIN1 = int(CharFlags.LATIN1)


@dataclass(frozen=True)
class RObject:
    """`node` is None for a part that an object lacks. `encoding` is that of the R session that saved it."""

    node: Any
    encoding: str

    def __bool__(self) -> bool:
        # An empty slot of an S4 object holds a symbol.
        return self.kind not in ("NIL", "NILVALUE", "SYM")

    @property
    def kind(self) -> str:
        """R's internal type, such as INT, REAL, STR, VEC (a list) or S4."""
        return "NIL" if self.node is None else self.node.info.type.name

    @cached_property
    def attributes(self) -> dict[str, RObject]:
        """The attributes, which are also the slots of an S4 object."""
        return {} if self.node is None else dict(self._pairs(self.node.attributes))

    def at(self, *names: str) -> RObject:
        """An attribute or a slot; with more names, one of that in turn."""
        found = self
        for name in names:
            found = found.attributes.get(name, RObject(None, self.encoding))
        return found

    @property
    def classes(self) -> list[str]:
        return self.at("class").strings().tolist()

    @property
    def is_matrix(self) -> bool:
        return self.kind in (*_NUMBERS, "STR") and len(self.at("dim").numbers()) == 2

    @property
    def is_frame(self) -> bool:
        return "data.frame" in self.classes or "nrows" in self.attributes

    def elements(self) -> list[RObject]:
        return [self._view(node) for node in self.node.value] if self.kind == "VEC" else []

    def members(self) -> dict[str, RObject]:
        """What a list, a Bioconductor list, a workspace or an environment holds. Nameless items are numbered."""
        if self.kind == "S4":
            return self.at("listData").members()
        if self.kind == "LIST":
            return dict(self._pairs(self.node))
        if self.kind == "ENV":
            chains = [self.node.value.frame, *(self.node.value.hash_table.value or [])]
            return dict(pair for chain in chains for pair in self._pairs(chain))
        elements = self.elements()
        given = self.at("names").strings().tolist() or [""] * len(elements)
        names = [name or str(number) for number, name in enumerate(given, 1)]
        return dict(zip(distinct(names)[0], elements, strict=False))

    def numbers(self) -> np.ndarray:
        """A numeric vector, with NaN for NA."""
        if self.kind not in _NUMBERS:
            return np.empty(0)
        values = self.node.value
        return np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else values

    def strings(self) -> np.ndarray:
        """A character vector, with "" for NA."""
        return texts(map(self._text, self.node.value if self.kind == "STR" else []))

    def frame(self) -> pd.DataFrame:
        """A data.frame or a Bioconductor DataFrame, without the columns that are lists or tables."""
        columns = {name: member.column() for name, member in self.members().items()}
        row_names = self.at("row.names") or self.at("rownames")
        index: Any = row_names.strings() if row_names.kind == "STR" else row_names.numbers()
        # R stores the row numbers 1 to n as NA and n.
        if not len(index) or pd.isna(index[0]):
            size = abs(index[1]) if len(index) else 0
            if self.at("nrows"):
                size = self.at("nrows").numbers()[0]
            index = pd.RangeIndex(1, int(size) + 1)
        plain = {
            name: cells for name, cells in columns.items() if cells is not None and len(cells) == len(index)
        }
        frame = pd.DataFrame(plain, index=index)
        # A heading that R repeats must stay repeated, so that it is refused as in any other table.
        given = (self.at("names") or self.at("listData", "names")).strings()
        headings = dict(zip(columns, given, strict=False))
        return frame.rename(columns=headings)

    def column(self) -> np.ndarray | None:
        """A vector as numbers or text; None for anything else."""
        if "factor" in self.classes:
            codes = np.nan_to_num(self.numbers()).astype(np.intp)
            return np.append(texts([""]), self.at("levels").strings())[codes]
        if "Date" in self.classes:
            return texts(pd.to_datetime(self.numbers(), unit="D").strftime("%Y-%m-%d").fillna(""))
        if "integer64" in self.classes:
            whole = self.numbers().view(np.int64)
            return np.where(whole == np.iinfo(np.int64).min, np.nan, whole)
        if "Rle" in self.classes and (values := self.at("values").column()) is not None:
            return values.repeat(self.at("lengths").numbers())
        if self.kind == "LGL":
            return texts(
                {True: "TRUE", False: "FALSE", None: ""}[value] for value in self.node.value.tolist()
            )
        if self.kind == "STR":
            return self.strings()
        return self.numbers() if self.kind in _NUMBERS else None

    def _view(self, node: Any) -> RObject:
        return RObject(node.referenced_object or node, self.encoding)

    def _pairs(self, node: Any) -> Iterator[tuple[str, RObject]]:
        while node is not None and node.info.type.name == "LIST":
            value, rest = node.value
            if node.tag is not None:
                yield self._text(self._view(node.tag).node.value), self._view(value)
            node = rest

    def _text(self, node: Any) -> str:
        flags = node.info.gp
        encoding = self.encoding
        if flags & _UTF8:
            encoding = "utf-8"
        elif flags & _LATIN1:
            encoding = "cp1252"
        return (node.value or b"").decode(encoding, "backslashreplace").strip()


def objects_in(path: Path) -> dict[str, RObject]:
    """The objects of a workspace by name; or the one object of an .rds file, under ""."""
    with reading(path):
        content = path.read_bytes()
    try:
        # rdata warns of endings that do not fit, and has no error class of its own.
        with warnings.catch_warnings(action="ignore"):
            parsed = parse_data(content)
    except Exception as error:
        raise InputError(
            f"Cannot read {path} as R data ({str(error) or type(error).__name__}). It is cut short or damaged, "
            "or holds an object of a rare kind. In R, load it and save the matrix or the experiment alone, with "
            "saveRDS; an experiment from before 2020 needs updateObject first."
        ) from error
    # A session in the C locale calls its text ASCII, and passes the bytes of UTF-8 files through.
    native = parsed.extra.encoding or "utf-8"
    top = RObject(parsed.object, "utf-8" if native.upper() in ("ANSI_X3.4-1968", "US-ASCII") else native)
    return top.members() if top.kind == "LIST" else {"": top}
