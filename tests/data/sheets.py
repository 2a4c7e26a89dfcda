"""Cohorts in which only the sheet matters."""

import numpy as np
import pandas as pd

from omicsgpu import read


def frames_with(columns):
    """A matrix of noise, and a sheet with these columns."""
    sheet = pd.DataFrame(columns)
    sheet.index = pd.Index(
        [f"S{at:0{max(2, len(str(len(sheet))))}}" for at in range(len(sheet))], name="sample"
    )
    values = np.random.default_rng(0).normal(5, 1, (len(sheet), 3))
    return pd.DataFrame(values, sheet.index, ["g1", "g2", "g3"]), sheet


def cohort_with(columns, **options):
    matrix, sheet = frames_with(columns)
    return read(matrix, samples=sheet, scale="log", **options)
