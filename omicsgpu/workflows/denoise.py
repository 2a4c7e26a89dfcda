"""`denoise`: DCA of a whole cohort, written to a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.cohort import DENOISED_MARK
from omicsgpu.data.files import PathLike, is_stream, prepare_file
from omicsgpu.data.layer_options import files_named, refuse_layers
from omicsgpu.data.store import write_store
from omicsgpu.engine.running import Options, running, sorted_options
from omicsgpu.engine.source import Source
from omicsgpu.io.output import write_matrix
from omicsgpu.io.read import read
from omicsgpu.messages import InputError, require_choice
from omicsgpu.options import ORDERS
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import denoised_blocks
from omicsgpu.transforms.normalisation import fit_on_all, normalisation_for, prepared_study
from omicsgpu.transforms.usage import usage_study
from omicsgpu.workflows.functions import DENOISING
from omicsgpu.workflows.stores import STORE_SUFFIXES

_TABLES = tuple(kind + packing for kind in (".tsv", ".csv", ".txt") for packing in ("", ".gz"))


def denoise(
    data: Any, *, out: PathLike, order: str = "data", normalize: str | None = None, **options: Unpack[Options]
) -> Path:
    """Denoise a cohort's log values without its labels, into a store (`.h5`) or a text table.

    Denoised samples are not independent. The file records its origin, and `evaluate`, `markers` and
    `train` refuse it: method `dca-svm` is the way to classify with DCA.

    Args:
        order: `data` runs the wavelet along the first principal component; `given`, along the file's order.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    reading, engine_options, dca = sorted_options(options)
    refuse_layers("denoise", data, reading.get("layer"))
    settings = DCASettings(**dca)
    require_choice("order", order, ORDERS)
    if not (str(out).lower().endswith(STORE_SUFFIXES + _TABLES) or is_stream(out)):
        raise InputError(
            f"Cannot tell the format of {out}. End --out with .h5, .tsv or .csv (or .tsv.gz, .csv.gz)."
        )
    prepare_file(out, [data, *files_named(reading)])
    with running(**engine_options) as resources:
        cohort = read(data, **{**reading, "keep_missing": False})
        normalize = normalisation_for(cohort.scale, normalize)
        engine = resources.engine(DENOISING.work(cohort.n_samples, cohort.n_features, 1), cohort.n_samples)
        engine.require_squares(cohort.n_samples)
        if normalize == "usage":
            cohort, study = usage_study(cohort, engine, cohort.n_samples // 2)
        else:
            study = prepared_study(Source.of(cohort), engine, normalize)
        _, samples = fit_on_all(study, normalize)
        blocks = denoised_blocks(samples, order, settings)
        if str(out).lower().endswith(STORE_SUFFIXES):
            write_store(
                replace(cohort, scale="log", denoised=True, zero_features=np.empty(0, object)), out, blocks
            )
        else:
            write_matrix(out, DENOISED_MARK, cohort.feature_ids, cohort.sample_ids, blocks)
    return Path(out)
