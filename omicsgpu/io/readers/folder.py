"""Joining a folder or a list of files, usually one for each sample, into one table."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from omicsgpu.data.matrix import Spool, spans
from omicsgpu.data.names import distinct, texts
from omicsgpu.device.threads import ordered_map
from omicsgpu.io.readers.archives import is_archive
from omicsgpu.io.readers.formats import FORMATS
from omicsgpu.io.readers.lines import ending, reading
from omicsgpu.io.table import MAX_SAMPLES, Axis, Fault, Table, too_large
from omicsgpu.messages import InputError, counted, listing, track

_THREADED_BYTES = 1 << 16
"""On smaller files, threads only wait for each other."""
_ACCESSION = re.compile(r"^GSM\d+[-_.](?=.)")
_NO_DATA = re.compile(
    r"(?:^(?:readme|manifest|annotations|samples|design|coldata|filelist)(?:\.\w+)?|.*(?:sample_?sheet|manifest|metadata"
    r"|clinical|pheno|series_matrix).*|\.(?:summary|log|out|err|json|md|html|pdf|png|ya?ml|sh|r|py|ini|db|parcel|cls"
    r"|bam|bai|sam|gtf|gff3?|fa|fq|fastq|md5|zip|tar|tgz|h5))(?:\.(?:gz|bz2|xz))?$",
    re.IGNORECASE,
)


def files_in(folder: Path, sheet: object, notices: list[str]) -> list[Path]:
    """The files in and below a folder that a known tool names; else all that may be tables; else archives."""
    found = []
    with reading(folder):
        for parent, folders, names in os.walk(folder, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    if isinstance(sheet, str | os.PathLike):
        given = Path(sheet).resolve()
        found = [path for path in found if path.name != given.name or path.resolve() != given]
    found.sort()
    patterns = (re.compile(rf"{known.files}(?:\.gz)?$") for known in FORMATS if known.files)
    by_tool = ([path for path in found if pattern.search(path.name)] for pattern in patterns)
    chosen = (
        next(filter(None, by_tool), None)
        or [path for path in found if ending(path) == ".mtx"]
        or [path for path in found if not _NO_DATA.search(path.name)]
        or [path for path in found if is_archive(path)]
    )
    if not chosen:
        raise InputError(f"{folder} holds no data files. Give a matrix, or a folder of per-sample files.")
    if others := sorted(set(found) - set(chosen)):
        shown = listing(dict.fromkeys(path.name for path in others))
        notices.append(f"Passed over {counted(len(others), 'other file')} in {folder}: {shown}.")
    return chosen


def read_files(paths: list[Path], source: str, load: Callable[[Path], Table]) -> Table:
    """One table with a row for each sample. `load` reads a file, with its samples in columns."""
    if len(paths) > MAX_SAMPLES:
        raise too_large(source, counted(len(paths), "file"))

    def attempt(path: Path) -> Table | InputError:
        try:
            return load(path)
        except InputError as error:
            return error

    is_small = paths[0].is_file() and paths[0].stat().st_size < _THREADED_BYTES
    tables = track(ordered_map(attempt, paths, workers=1 if is_small else None), "Reading files", len(paths))
    return joined_tables(tables, source, counted(len(paths), "file"))


def joined_tables(tables: Iterable[Table | InputError], source: str, how_many: str) -> Table:
    """One table with a row for each sample, from tables of the same features, or the errors of reading them."""
    first: Table | None = None
    samples: list[Axis] = []
    faults: list[Fault] = []
    errors: list[str] = []
    unlike: list[str] = []
    notices: dict[str, None] = {}
    denoised = False
    for table in tables:
        if isinstance(table, InputError):
            errors.append(str(table))
            continue
        if first is None:
            first = table
            values = Spool(len(table.rows.names))
            scale = table.scale
        order = _order(first.rows.names, table.rows.names)
        if order is None or len({scale, table.scale} - {None}) > 1:
            unlike.append(f"{table.source} ({table.format}, {counted(len(table.rows.names), 'row')})")
            continue
        row_of = (
            np.argsort(order) if table.faults and not isinstance(order, slice) else range(values.shape[1])
        )
        faults += [
            Fault(values.shape[0] + f.column, int(row_of[f.row]), f.text, f.line) for f in table.faults
        ]
        turned = table.transposed().values
        for span in spans(turned.shape):
            values.append(turned[span][:, order])
        samples.append(table.columns)
        notices.update(dict.fromkeys(table.notices))
        scale = scale if scale == table.scale else None
        denoised = denoised or table.denoised
    if unlike and first is not None:
        errors.append(
            f"{counted(len(unlike), 'file')} hold other features or units than {first.source} "
            f"({first.format}, {counted(len(first.rows.names), 'row')}): {listing(unlike)}. "
            "Give only whole files that were made with one tool and one annotation. To pool the matrices of "
            "several studies, name each file."
        )
    if errors or first is None:
        more = [f"{counted(len(errors) - 5, 'more file')} cannot be read."] if len(errors) > 5 else []
        raise InputError("\n".join(errors[:5] + more))
    kind = f"{how_many} of {first.format}"
    return Table(
        source,
        kind,
        values,
        _joined(samples),
        first.rows,
        "rows",
        fixed=True,
        scale=scale,
        denoised=denoised,
        faults=tuple(faults),
        notices=tuple(notices)[:10],
    )


def _order(wanted: np.ndarray, names: np.ndarray) -> np.ndarray | slice | None:
    """How to index `names` to get `wanted`; None if they are not the same features."""
    if names is wanted or np.array_equal(names, wanted):
        return slice(None)
    position = {name: at for at, name in enumerate(distinct(names.tolist())[0])}
    order = np.array([position.get(name, -1) for name in distinct(wanted.tolist())[0]])
    return order if len(names) == len(wanted) and order.min() >= 0 else None


def _joined(parts: list[Axis]) -> Axis:
    """The samples of all files. Where their own names repeat, those of their files or folders serve."""
    choices = [np.concatenate([part.names for part in parts])]
    for back in range(min(len(part.aliases) for part in parts), 0, -1):
        choices.append(np.concatenate([part.aliases[-back] for part in parts]))
    # Copies of one file in two folders are a repeated sample; only a name that all files share is no name.
    names = next((names for names in choices if len(set(names)) > 1), choices[0])
    headings = dict.fromkeys(heading for part in parts for heading in part.notes)
    notes = {
        heading: np.concatenate([part.notes.get(heading, texts([""] * len(part.names))) for part in parts])
        for heading in headings
    }
    # GEO puts a sample's accession before the name that its authors gave the file.
    if all(map(_ACCESSION.match, names)):
        choices.append(texts(_ACCESSION.sub("", name) for name in names))
    return Axis(names, notes, tuple(choices))
