"""What stores and models share: an HDF5 file with a kind, a format and, from format 2, checksums."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from omicsgpu.data.checksums import CheckedFile, PlainFile, damaged, has_checksums
from omicsgpu.data.files import PathLike
from omicsgpu.messages import InputError
from omicsgpu.version import __version__

STORE = "store"
MODEL = "model"
_KINDS = {f"omicsgpu-{kind}": kind for kind in (STORE, MODEL)}
_STAMP = ("kind", "format_version", "written_by")


def open_hdf5(path: PathLike) -> h5py.File:
    """Open any HDF5 file for streaming. Reads bypass HDF5's chunk cache, which would only add a copy."""
    try:
        try:
            # HDF5 refuses to open one file both with and without a lock, and the caller may open it too.
            return h5py.File(path, "r", rdcc_nbytes=0)
        except BlockingIOError:
            raise  # A writer holds the lock.
        except OSError:
            # Some network file systems have no locks, and a reader needs none.
            return h5py.File(path, "r", rdcc_nbytes=0, locking=False)
    except OSError as error:
        raise InputError(
            f"{path} is truncated, damaged or in use ({error}). Copy or make it again."
        ) from error


def stamp(file: h5py.File, kind: str, version: int) -> None:
    file.attrs.update(kind=f"omicsgpu-{kind}", format_version=version, written_by=__version__)


@contextmanager
def _naming_damage(path: PathLike) -> Iterator[None]:
    """Without checksums, damage shows as whichever error h5py or a parser happens to raise."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(path, repr(error)) from error


def is_versioned(path: PathLike) -> bool:
    """Whether this is a store or a model, sound or not."""
    if not Path(path).is_file():
        return False
    if has_checksums(PlainFile(path)):
        return True
    if not h5py.is_hdf5(path):
        return False
    with _naming_damage(path), open_hdf5(path) as file:
        return all(name in file.attrs for name in _STAMP)


@contextmanager
def open_versioned(
    path: PathLike, kind: str, newest: int
) -> Iterator[tuple[h5py.File, CheckedFile | PlainFile]]:
    """A store or a model, as HDF5 and as bytes. Where it has checksums, all but a store's values is verified."""
    if not is_versioned(path):
        raise _wrong_file(
            path, f"is not a {kind}, or is damaged" if Path(path).exists() else "does not exist"
        )
    plain = PlainFile(path)
    checked = CheckedFile(plain) if has_checksums(plain) else None
    if checked:
        checked.verify_structure()
    with _naming_damage(path), open_hdf5(path) as file:
        if not os.path.samestat(plain.status, Path(path).stat()):
            raise InputError(f"{path} was replaced while it was being opened. Run again.")
        # This comes before the kind, which is text: HDF5 can hang on text that is damaged.
        version = file.attrs["format_version"]
        if version not in range(1, newest + 1):
            raise InputError(
                f"{path} is of format {version}, and omicsgpu {__version__} reads a {kind} up to format {newest}. "
                "Upgrade omicsgpu."
            )
        if version > 1 and not checked:
            raise damaged(path, "its checksums are gone: it is truncated, or another program has changed it")
        found = _KINDS[file.attrs["kind"]]
        if found != kind:
            raise _wrong_file(path, f"is a {found}, not a {kind}")
        yield file, checked or plain


def _wrong_file(path: PathLike, what: str) -> InputError:
    return InputError(f"{path} {what}. A model is written by train, and a store by convert.")
