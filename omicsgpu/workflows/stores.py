"""`convert` and `simulate`: making stores."""

from typing import Any, Unpack

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, is_stream, prepare_file
from omicsgpu.data.layer_options import files_named, refuse_layers
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.simulate import simulated_cohort
from omicsgpu.data.store import open_store, write_store
from omicsgpu.device.memory import Budget, within
from omicsgpu.io.read import read
from omicsgpu.messages import InputError

STORE_SUFFIXES = (".h5", ".hdf5")


def _prepare(out: PathLike, inputs: list[Any]) -> None:
    if not (str(out).lower().endswith(STORE_SUFFIXES) or is_stream(out)):
        raise InputError(f"A store is an HDF5 file, and {out} is not named as one. End --out with .h5.")
    prepare_file(out, inputs)


def _stored(cohort: Cohort, out: PathLike) -> Cohort:
    """What has gone into a FIFO or a device cannot be opened again."""
    write_store(cohort, out)
    return cohort if is_stream(out) else open_store(out)


def convert(
    data: Any, *, out: PathLike, memory: str | int | None = None, **options: Unpack[ReadOptions]
) -> Cohort:
    """Write a matrix, with its sheet and scale, as a store that opens at once. Returns the stored cohort."""
    refuse_layers("convert", data, options.get("layer"))
    _prepare(out, [data, *files_named(options)])
    options["keep_missing"] = False
    with within(Budget.of(memory)):
        return _stored(read(data, **options), out)


def simulate(*, n_samples: int, n_features: int, out: PathLike | None = None, **options: Any) -> Cohort:
    """Simulate counts, and write them as a store if `out` is given.

    Args:
        options: `outcome`, `n_markers`, `n_classes`, `imbalance`, `fold_change`, `exons_per_gene`, `n_skipped`
            and `seed`; see docs/commands.md.
    """
    if out is not None:
        _prepare(out, [])
    cohort = simulated_cohort(n_samples=n_samples, n_features=n_features, **options)
    return cohort if out is None else _stored(cohort, out)
