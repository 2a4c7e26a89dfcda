"""Fit a cost model to the measured times of `evaluate`, and print the projection that docs/scaling.md shows."""

import json
import math
import re
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

N_SAMPLES, N_FEATURES, N_FOLDS = 20_000, 2_400_000, 25
# Assumed, not measured: one H100's float64 product, each GPU's share of the disks, and the network.
GPU_FLOPS, DISK_BYTES, NETWORK_BYTES = 40e12, 3e9, 2e9
TERMS = (
    "start",
    "each value read",
    "each n²p of the Gram matrix",
    "each n² of a fold",
    "each n³ of a DCA fold",
)


def terms(n: int, p: int, n_folds: int, dca: bool) -> np.ndarray:
    return np.array([1, n * p, n * n * p, n_folds * n**2, dca * n_folds * n**3], float)


def measured_rows(device: str) -> list[dict]:
    path = Path(__file__).parents[1] / f"docs/measurements/{device}.json"
    return json.loads(path.read_text("utf-8"))["rows"]


def gpu_fold_seconds() -> float:
    """A fifth of the card's whole five-fold run, pass included, scaled by the cube of the samples."""
    [row] = [row for row in measured_rows("cuda") if row["name"] == "evaluate dca-svm, 5 folds"]
    return row["seconds"] / 5 * (N_SAMPLES / row["shape"][0]) ** 3


def measurements() -> tuple[np.ndarray, np.ndarray]:
    runs = {}
    for row in measured_rows("cpu"):
        if match := re.fullmatch(r"evaluate (dca-)?svm, (?:(\d+) × )?5 folds", row["name"]):
            n, p = row["shape"]
            runs[n, p, 5 * int(match[2] or 1), bool(match[1])] = row["seconds"]
    return np.array([terms(*run) for run in runs]), np.array(list(runs.values()))


def main() -> None:
    design, seconds = measurements()
    relative = design / seconds[:, None]
    costs = nnls(relative / relative.max(axis=0), np.ones(len(seconds)))[0] / relative.max(axis=0)
    errors = np.abs(relative @ costs - 1)
    print(
        f"Fitted to {len(seconds)} runs; off by {np.median(errors):.0%} in the median, {errors.max():.0%} at worst.\n"
    )
    print("| Seconds for | |\n|---|--:|")
    for name, cost in zip(TERMS, costs, strict=True):
        print(f"| {name} | {cost:.2g} |")
    parts = costs * terms(N_SAMPLES, N_FEATURES, N_FOLDS, dca=True)
    print(
        "\n| Projected minutes | The pass | The folds | Moving Gram matrices | In all |\n|---|--:|--:|--:|--:|"
    )
    plans = {"The measured two cores": (parts[:3].sum(), parts[3:].sum(), 0.0)}
    for n_gpus in (1, 8):
        reading, products = 4 * N_SAMPLES * N_FEATURES / DISK_BYTES, 2 * N_SAMPLES**2 * N_FEATURES / GPU_FLOPS
        # Three partial sums come from each worker, and the total goes back to each.
        moving = 4 * n_gpus * 8 * N_SAMPLES**2 / NETWORK_BYTES * (n_gpus > 1)
        folds = gpu_fold_seconds() * math.ceil(N_FOLDS / n_gpus)
        plans[f"{n_gpus} × H100"] = (max(reading, products) / n_gpus, folds, moving)
    for name, times in plans.items():
        print(f"| {name} | " + " | ".join(f"{time / 60:.1f}" for time in (*times, sum(times))) + " |")


if __name__ == "__main__":
    main()
