"""The sample sheet that a GEO series matrix holds in its `!Sample_` lines."""

from collections.abc import Sequence

import numpy as np

from omicsgpu.data.names import distinct, texts

Fields = list[tuple[str, list[str]]]


def geo_columns(rows: Sequence[list[str]]) -> dict[str, np.ndarray]:
    """The accessions, titles and descriptions, and each channel's sources and characteristics."""
    lines = [
        (row[0].removeprefix("!Sample_"), [cell.strip() for cell in row[1:]])
        for row in rows
        if row and row[0].startswith("!Sample_")
    ]
    size = max((len(cells) for name, cells in lines if name == "geo_accession"), default=0)
    lines = [(name, (cells + [""] * size)[:size]) for name, cells in lines]
    first = dict(_channel(lines, "_ch1", size))
    second = dict(_channel(lines, "_ch2", size))
    fields = [(name, cells) for name, cells in lines if name in ("title", "geo_accession")]
    # Of two channels' fields of one name, the common reference's is the one that gets its channel's number.
    swapped = {name for name in first if len(set(first[name])) == 1 < len(set(second.get(name, ())))}
    fields += [(f"{name}_ch1" if name in swapped else name, cells) for name, cells in first.items()]
    fields += [
        (f"{name}_ch2" if name in first and name not in swapped else name, cells)
        for name, cells in second.items()
    ]
    fields += _descriptions(lines)
    return {name: texts(cells) for name, cells in _numbered(fields)}


def _channel(lines: Fields, ending: str, size: int) -> Fields:
    """A characteristic is written `name: entry`, and may be on any line for any sample."""
    fields = [("source_name", cells) for name, cells in lines if name == "source_name" + ending]
    named: dict[str, list[str]] = {}
    for name, cells in lines:
        if name == "characteristics" + ending:
            fields.append(("characteristics", ["" if ":" in cell else cell for cell in cells]))
            for position, cell in enumerate(cells):
                key, _, entry = cell.partition(":")
                column = named.setdefault(key.strip(), [""] * size) if entry else None
                if column is not None and not column[position]:
                    column[position] = entry.strip()
    return _numbered([*fields, *named.items()])


def _descriptions(lines: Fields) -> Fields:
    """Each line as it is; and where all its cells are `name: entry` with one name, the entries too."""
    fields = []
    for name, cells in lines:
        if name == "description":
            fields.append((name, cells))
            parts = [cell.partition(": ") for cell in cells]
            if len({key for key, _, _ in parts}) == 1:
                fields.append((parts[0][0], [entry.strip() for _, _, entry in parts]))
    return fields


def _numbered(fields: Fields) -> Fields:
    """The fields that have any entries, under distinct names."""
    fields = [(name, cells) for name, cells in fields if any(cells)]
    names = distinct([name for name, _ in fields])[0]
    return [(name, cells) for name, (_, cells) in zip(names, fields, strict=True)]
