"""Accuracy on hard real cohorts, within each and across laboratories. Prints a Markdown table of the means.

    OMICSGPU_TEST_DATA=FOLDER python -m benchmarks.accuracy [--method auto] [--docs]

The methods that are run replace their own rows in docs/measurements/accuracy.tsv, and the others' rows are kept.
"""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import omicsgpu as og
from benchmarks import glmnet
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.design import design_of
from omicsgpu.engine.source import Source, log_values
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.transforms.normalisation import per_million

ROWS = Path(__file__).parents[1] / "docs" / "measurements" / "accuracy.tsv"
GLMNET = "cv.glmnet"
METHODS = ["auto", "elastic-net", "random-forest", GLMNET]
N_FOLDS = 5
REPEATS = 1
WITHIN = "within"
ALONE = "alone"
RECENTRED = "recentred"
_KEY = ["protocol", "method", "cohort", "test"]

Scores = tuple[float, float]
"""Balanced accuracy and AUC."""


def class_cohorts(folder: Path) -> dict[str, dict[str, Any]]:
    """Each cohort of classes, with its about.json."""
    abouts = {path.parent.name: json.loads(path.read_text("utf-8")) for path in folder.glob("*/about.json")}
    return {name: abouts[name] for name in sorted(abouts) if abouts[name]["kind"] == "class"}


def _read(folder: Path, scale: str) -> Cohort:
    return og.read(folder / "matrix.tsv.gz", samples=folder / "samples.tsv", scale=scale, batch="none")


def _evaluated(cohort: Cohort, method: str, **options: Any) -> Scores:
    means = og.evaluate(cohort, methods=method, **options).metrics["mean"]
    return means[method, "balanced_accuracy"], means[method, "auc"]


def _auc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over the classes that are present, each against the rest."""
    return float(np.mean([roc_auc_score(labels == own, probabilities[:, own]) for own in np.unique(labels)]))


def _glmnet_scores(cohort: Cohort) -> Scores:
    """On log values, or log-CPM, and with `evaluate`'s folds and metrics."""
    design = design_of(cohort)
    splits = Scheme(N_FOLDS, REPEATS, 0).splits(design)
    source = Source.of(design.cohort)
    logs = per_million(source).apply(log_values(source.values[:], source.scale))
    probabilities = glmnet.cv_glmnet(logs.T, design.labels, design.groups, splits.train).result
    folds, samples = np.nonzero(splits.test)
    labels = design.labels[samples]
    aucs = [_auc(labels[folds == fold], probabilities[folds == fold]) for fold in range(len(splits))]
    return balanced_accuracy_score(labels, probabilities.argmax(axis=1)), float(np.mean(aucs))


def _scores(protocol: str, method: str, cohort: Cohort, test: Cohort | None) -> Scores:
    if protocol == RECENTRED:
        return _evaluated(cohort, method, test=test, recentre=True)
    if protocol == ALONE:
        return _evaluated(cohort, method, test=test)
    if method == GLMNET:
        return _glmnet_scores(cohort)
    return _evaluated(cohort, method, folds=N_FOLDS, repeats=REPEATS)


def _cpu_seconds() -> float:
    """Of this process, and of those that it has waited for."""
    return sum(os.times()[:4])


def measured_rows(
    folder: Path, methods: list[str], protocols: list[str], only: str
) -> Iterator[dict[str, Any]]:
    """cv.glmnet has no way to another laboratory's units, and is run within cohorts only."""
    abouts = class_cohorts(folder)
    for name in filter(re.compile(only).search, abouts):
        cohort = _read(folder / name, abouts[name]["scale"])
        others = {other: _read(folder / other, abouts[other]["scale"]) for other in abouts[name]["pair_with"]}
        tasks = [(WITHIN, ""), *product([ALONE, RECENTRED], others)]
        for (protocol, test), method in product(tasks, methods):
            if protocol not in protocols or (test and method == GLMNET):
                continue
            started = _cpu_seconds()
            accuracy, auc = _scores(protocol, method, cohort, others.get(test))
            row = dict(zip(_KEY, (protocol, method, name, test), strict=True))
            row |= {"balanced_accuracy": round(accuracy, 4), "auc": round(auc, 4)}
            row["cpu_seconds"] = round(_cpu_seconds() - started, 2)
            print(*row.values(), sep="\t", file=sys.stderr)
            yield row


def merged(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat([old, new]).drop_duplicates(_KEY, keep="last")
    return rows.sort_values(_KEY, ignore_index=True)


def table_of_means(rows: pd.DataFrame) -> str:
    """A cell is empty unless its method has a row for every cohort or pair that any method has."""
    means = {
        measure: rows.pivot(index=["protocol", "cohort", "test"], columns="method", values=measure)
        .groupby("protocol")
        .agg(lambda column: column.mean(skipna=False))
        .reindex([WITHIN, ALONE, RECENTRED])
        for measure in ("balanced_accuracy", "auc")
    }
    accuracy = means["balanced_accuracy"]
    columns = {
        "Balanced error": (1 - accuracy.loc[WITHIN], "{:.1%}"),
        "1 − AUC": (1 - means["auc"].loc[WITHIN], "{:.1%}"),
        "Pairs, each sample alone": (accuracy.loc[ALONE], "{:.3f}"),
        "Pairs, recentred": (accuracy.loc[RECENTRED], "{:.3f}"),
    }
    lines = [f"| Method | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for method in accuracy.columns:
        cells = ["" if np.isnan(own[method]) else form.format(own[method]) for own, form in columns.values()]
        lines.append(f"| `{method}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    protocols = [WITHIN, ALONE, RECENTRED]
    parser.add_argument("--method", action="append", help=f"may be repeated (default: {', '.join(METHODS)})")
    parser.add_argument(
        "--protocol", action="append", choices=protocols, help="may be repeated (default: all)"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="of the training cohort's name")
    parser.add_argument("--docs", action="store_true", help="write the rows, and do not only print the means")
    options = parser.parse_args()
    if not os.environ.get("OMICSGPU_TEST_DATA"):
        parser.error("set OMICSGPU_TEST_DATA to the folder that holds hard-cohorts/")
    logging.getLogger("omicsgpu").setLevel(logging.ERROR)
    methods = options.method or METHODS
    if GLMNET in methods and not glmnet.is_installed():
        print(f"{glmnet.ABSENT}.", file=sys.stderr)
        methods = [method for method in methods if method != GLMNET]
    folder = Path(os.environ["OMICSGPU_TEST_DATA"]) / "hard-cohorts"
    new = pd.DataFrame(measured_rows(folder, methods, options.protocol or protocols, options.only))
    rows = merged(pd.read_csv(ROWS, sep="\t", keep_default_na=False), new)
    if options.docs:
        rows.to_csv(ROWS, sep="\t", index=False)
    print(table_of_means(rows))


if __name__ == "__main__":
    main()
