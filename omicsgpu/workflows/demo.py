"""`demo`: the main job on a simulated cohort."""

from pathlib import Path
from typing import Unpack

from omicsgpu.data.files import PathLike
from omicsgpu.engine.running import EngineOptions
from omicsgpu.options import DEMO_FOLDER
from omicsgpu.workflows.evaluate import Evaluation, evaluate
from omicsgpu.workflows.stores import simulate


def demo(
    *, out: PathLike = DEMO_FOLDER, report: bool = True, seed: int = 0, **options: Unpack[EngineOptions]
) -> Evaluation:
    """Simulate 200 samples × 20,000 features into `out`/demo_cohort.h5, and evaluate them into `out`."""
    store = Path(out) / "demo_cohort.h5"
    simulate(n_samples=200, n_features=20_000, fold_change=2.0, seed=seed, out=store)
    return evaluate(store, out=out, report=report, seed=seed, **options)
