"""Small cohorts with a class, a value and survival, two clinical columns and a second layer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tests import cohorts

ROLES = {
    "classes": {"label": "label"},
    "value": {"value": "y"},
    "survival": {"time": "time", "event": "event"},
}


class Tables(NamedTuple):
    genes: pd.DataFrame
    mirna: pd.DataFrame
    sheet: pd.DataFrame


def tables(n_samples=60, *, genes=1.0, age=0.0, batch=0.0, seed=0):
    """`genes`, `age` and `batch` are how much each moves all three outcomes. The layer has counts."""
    rng = np.random.default_rng(seed)
    hidden, years, noise = rng.standard_normal((3, n_samples))
    batches = np.arange(n_samples) % 2
    values = rng.standard_normal((n_samples, 200)) + batches[:, None] * rng.standard_normal(200) * batch
    values[:, :10] += 1.5 * hidden[:, None]
    logs = 4 + rng.standard_normal((n_samples, 30)) / 2
    logs[:, :3] += hidden[:, None] / 2
    risk = genes * hidden + age * years + batch * batches + noise / 2
    time = rng.exponential(np.exp(-2 * risk))
    sheet = pd.DataFrame(
        {
            "label": np.where(risk > np.median(risk), "tumor", "normal"),
            "y": 50 + 10 * risk,
            "time": time,
            "event": (rng.random(n_samples) < 0.75).astype(int),
            "age": np.where(np.arange(n_samples) == 3, np.nan, (60 + 10 * years).round()),
            "stage": rng.choice(["I", "II", "III"], n_samples),
            "run": batches,
        }
    ).rename(index="s{:03}".format)
    mirna = cohorts.named(rng.poisson(np.exp(logs))).add_prefix("mir_")
    return Tables(cohorts.named(values), mirna, sheet.rename_axis("sample"))
