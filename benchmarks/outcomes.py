"""Values and survival on the hard real cohorts, beside `cv.glmnet` on the same 5 × 5 folds. Prints the means.

    OMICSGPU_TEST_DATA=FOLDER python -m benchmarks.outcomes [--method auto] [--docs]

The methods that are run replace their own rows in docs/measurements/outcomes.tsv, and the others' rows are kept.
"""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks import glmnet
from benchmarks.harness import Data, Row, require, timed
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.design import design_of
from omicsgpu.engine.source import Source, log_values
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.evaluation.scoring import headline_by_repeat, headline_name
from omicsgpu.methods.base import Prediction
from omicsgpu.transforms.normalisation import per_million

ROWS = Path(__file__).parents[1] / "docs" / "measurements" / "outcomes.tsv"
ROLES: dict[str, dict[str, Any]] = {
    "survival": {"time": "time", "event": "event"},
    "value": {"value": "value"},
}
ALPHAS = {"cv.glmnet ridge": 0.0, "cv.glmnet lasso": 1.0}
METHODS = ["auto", "panel", *ALPHAS]
_KEY = ["outcome", "method", "cohort"]


def _ours(cohort: Cohort, method: str) -> tuple[float, float]:
    """The headline metric, and the seconds of the whole of `evaluate` in a warm process."""
    timing = timed(lambda: og.evaluate(cohort, methods=method).metrics["mean"])
    return timing.result[method, headline_name(design_of(cohort).outcome)], timing.seconds


def _glmnet(cohort: Cohort, alpha: float) -> tuple[float, float]:
    design = design_of(cohort)
    splits = Scheme(5, 5, 0).splits(design)
    source = Source.of(design.cohort)
    logs = per_million(source).apply(log_values(source.values[:], source.scale))
    timing = glmnet.cv_glmnet_measured(logs.T, design.outcome, design.groups, splits.train, alpha)
    return headline_by_repeat(design.outcome, splits, Prediction(timing.result)).mean(), timing.seconds


def measured_rows(folder: Path, methods: list[str], only: str) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob("*/about.json")):
        about = json.loads(path.read_text("utf-8"))
        if about["kind"] not in ROLES or not re.search(only, path.parent.name):
            continue
        cohort = og.read(
            path.with_name("matrix.tsv.gz"),
            samples=path.with_name("samples.tsv"),
            scale=about["scale"],
            batch="none",
            **ROLES[about["kind"]],
        )
        for method in methods:
            score, seconds = _glmnet(cohort, ALPHAS[method]) if method in ALPHAS else _ours(cohort, method)
            row = dict(zip(_KEY, (about["kind"], method, path.parent.name), strict=True))
            row |= {"score": round(score, 4), "seconds": round(seconds, 2)}
            print(*row.values(), sep="\t", file=sys.stderr)
            yield row


def at_exon_scale(data: Data) -> Iterator[Row]:
    """Each kind of outcome beside `auto` on classes. All follow the planted classes, with noise."""
    rng = np.random.default_rng(0)
    score = 2 * data.tumor + rng.standard_normal(len(data.tumor)) / 2
    times, ends = rng.exponential(np.exp(-score)), rng.exponential(1, len(score))
    columns = {
        "value": score,
        "time": np.minimum(times, ends),
        "event": (times < ends).astype(int),
        "age": score + 3 * rng.standard_normal(len(score)),
    }
    sheet = {
        **data.cohort.sheet,
        **{name: column.astype(str).astype(object) for name, column in columns.items()},
    }
    evaluate = partial(
        og.evaluate, replace(data.cohort, sheet=sheet), methods="auto", device=data.device.name
    )
    classes = timed(evaluate)
    # Pairs of one class can only be guessed, so with unequal classes the best concordance is low: 0.58 at exon scale.
    comparable = (times < ends)[:, None] & (columns["time"][:, None] < columns["time"])
    best_gain = np.subtract.outer(1.0 * data.tumor, data.tumor)[comparable].mean() / 2
    least_concordance = 0.6 if best_gain > 0.1 else 0.5 + best_gain / 2
    jobs: dict[str, tuple[dict[str, Any], str, float]] = {
        "a value": (ROLES["value"], "r2", 0.4),
        "survival": (ROLES["survival"], "concordance", least_concordance),
        "classes with a covariate": ({"covariates": "age"}, "auc", 0.8),
    }
    for name, (roles, metric, least) in jobs.items():
        ours = timed(partial(evaluate, **roles))
        require(ours.result.metrics.loc[("auto", metric), "mean"] > least, f"auto learned nothing of {name}")
        yield Row(
            f"evaluate auto on {name}", ours, "the same on classes", classes, ratio=data.target(1 / 1.5)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--method", action="append", choices=METHODS, help="may be repeated (default: all)")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the cohort's name")
    parser.add_argument("--docs", action="store_true", help="write the rows, and do not only print the means")
    options = parser.parse_args()
    if not os.environ.get("OMICSGPU_TEST_DATA"):
        parser.error("set OMICSGPU_TEST_DATA to the folder that holds hard-cohorts/")
    logging.getLogger("omicsgpu").setLevel(logging.ERROR)
    methods = options.method or METHODS
    if not glmnet.is_installed():
        print(f"{glmnet.ABSENT}.", file=sys.stderr)
        methods = [method for method in methods if method not in ALPHAS]
    folder = Path(os.environ["OMICSGPU_TEST_DATA"]) / "hard-cohorts"
    new = pd.DataFrame(measured_rows(folder, methods, options.only))
    rows = pd.concat([pd.read_csv(ROWS, sep="\t"), new]).drop_duplicates(_KEY, keep="last").sort_values(_KEY)
    if options.docs:
        rows.to_csv(ROWS, sep="\t", index=False)
    totals = {"cohorts": ("cohort", "count"), "score": ("score", "mean"), "seconds": ("seconds", "sum")}
    print(rows.groupby(["outcome", "method"]).agg(**totals).round(3).to_string())


if __name__ == "__main__":
    main()
