"""SHA-256 of a run's inputs, worked out beside the run."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.layer_options import layers_in
from omicsgpu.data.matrix import blocks
from omicsgpu.device.arrays import to_host
from omicsgpu.messages import InputError

_SMALL = 1 << 25
"""Inputs of up to this many bytes take some hundredths of a second, and are always hashed."""
_BLOCK = 1 << 23


def _file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    block = memoryview(bytearray(_BLOCK))
    with path.open("rb", buffering=0) as file:
        # `hashlib.file_digest` takes small blocks, and this thread must wait for the interpreter's lock after each.
        while size := file.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()


def _cohort_hash(cohort: Cohort) -> str:
    names = [cohort.values.dtype.str, cohort.feature_ids.tolist(), cohort.sample_ids.tolist()]
    sheet = {name: column.tolist() for name, column in cohort.sheet.items()}
    digest = hashlib.sha256(json.dumps([names, sheet], sort_keys=True).encode())
    for block in blocks(cohort.values):
        digest.update(np.ascontiguousarray(to_host(block)).data)
    return digest.hexdigest()


class InputHashes:
    """Hashes each input in a thread of its own. Large ones are passed over unless `large` is true."""

    def __init__(self, *, large: bool) -> None:
        self._large = large
        self._records: list[dict[str, Any]] = []
        self._threads: list[threading.Thread] = []

    def add(self, cohort: Cohort, data: Any, reading: Mapping[str, Any], prefix: str = "") -> None:
        """Hash `data` and all that the options of `reading` name, from which `cohort` was read.

        A file is hashed by its bytes. Any other matrix or sheet is hashed as it was read.
        """
        given = {"data": data, "samples": reading.get("samples")}
        are_files = [self.add_file(prefix + role, item) for role, item in given.items() if item is not None]
        if not all(are_files):
            self._add_cohort(prefix + "cohort", cohort)
        for role in ("features", "annotation"):
            self.add_file(prefix + role, reading.get(role))
        named = {name: layer.data for name, layer in layers_in(reading.get("layer")).items()}
        for name, layer in cohort.layers.items():
            role = f"{prefix}layer_{name}"
            if not self.add_file(role, named.get(name)):
                self._add_cohort(role, layer)

    def _add_cohort(self, role: str, cohort: Cohort) -> None:
        size = cohort.n_features * cohort.n_samples * cohort.values.dtype.itemsize
        self._start(role, None, size, _cohort_hash, cohort)

    def add_file(self, role: str, item: Any) -> bool:
        """Hash an input if it is a file, and say whether it is."""
        if not (isinstance(item, str | os.PathLike) and Path(item).is_file()):
            return False
        path = Path(item)
        self._start(role, path.name, path.stat().st_size, _file_hash, path)
        return True

    def _start(
        self, role: str, file: str | None, size: int, hash_of: Callable[[Any], str], item: Any
    ) -> None:
        record = {"role": role, "file": file, "bytes": size, "sha256": None}
        self._records.append(record)

        def work() -> None:
            # The run itself reports a damaged store.
            with suppress(InputError):
                record["sha256"] = hash_of(item)

        if self._large or size <= _SMALL:
            # A daemon, so that a run which fails does not wait for it.
            self._threads.append(threading.Thread(target=work, daemon=True))
            self._threads[-1].start()

    def records(self) -> list[dict[str, Any]]:
        """Each input's `role`, `file`, `bytes` and `sha256`, once all are known."""
        for thread in self._threads:
            thread.join()
        return self._records
