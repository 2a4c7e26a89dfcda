"""`auto` against scikit-learn's tuned classifiers, on the same folds. Prints a Markdown table.

    OMICSGPU_TEST_DATA=FOLDER python -m benchmarks.accuracy [--tasks cohorts] [--repeats 2] [--cache FOLDER]

The peers get log values and balanced class weights, and are tuned in inner folds that keep patients together.
"""

import argparse
import os
import pickle
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.accuracy_tasks import SETS, Task
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation.runner import cross_validate
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.study.splits import Splits, groups_per_class, repeated_folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.preprocessing import Preprocessing

InnerSplits = list[tuple[np.ndarray, np.ndarray]]
Answer = tuple[np.ndarray, np.ndarray]
"""Predicted classes and probabilities."""
MEASURES = {"balanced error, %": 2, "Brier score": 3, "class-balanced Brier score": 3}


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    return compute_sample_weight("balanced", labels) / len(labels)


def linear_svm(train: np.ndarray, labels: np.ndarray, test: np.ndarray, inner: InnerSplits) -> Answer:
    """Standardised features, C tuned, and probabilities from a logistic model of out-of-fold margins."""
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    kernel, across = train @ train.T, test @ train.T
    costs = np.logspace(3, -1, 9) / train.shape[1]
    machine = SVC(kernel="precomputed", class_weight="balanced")
    search = GridSearchCV(machine, {"C": costs}, scoring="balanced_accuracy", cv=inner).fit(kernel, labels)
    margins = cross_val_predict(search.best_estimator_, kernel, labels, cv=inner, method="decision_function")
    platt = LogisticRegression(C=100, class_weight="balanced").fit(margins.reshape(len(train), -1), labels)
    return search.predict(across), platt.predict_proba(
        search.decision_function(across).reshape(len(test), -1)
    )


def _balanced_likelihood(model: Pipeline, values: np.ndarray, labels: np.ndarray) -> float:
    return -log_loss(labels, model.predict_proba(values), sample_weight=balancing_weights(labels))


def elastic_net(train: np.ndarray, labels: np.ndarray, test: np.ndarray, inner: InnerSplits) -> Answer:
    """Half L1, C tuned, on the 1,000 standardised features of highest F: SAGA is too slow on all of them."""
    logistic = LogisticRegression(
        l1_ratio=0.5, solver="saga", class_weight="balanced", tol=1e-3, random_state=0
    )
    model = make_pipeline(SelectKBest(k=min(1000, train.shape[1])), StandardScaler(), logistic)
    grid = {"logisticregression__C": [0.1, 0.5, 5]}
    search = GridSearchCV(model, grid, scoring=_balanced_likelihood, cv=inner, error_score="raise")
    probabilities = search.fit(train, labels).predict_proba(test)
    return probabilities.argmax(axis=1), probabilities


def random_forest(train: np.ndarray, labels: np.ndarray, test: np.ndarray, inner: InnerSplits) -> Answer:
    """300 trees. The number of features per split is tuned on forests of 50."""
    forest = RandomForestClassifier(50, class_weight="balanced", random_state=0)
    grid = {"max_features": [int(factor * train.shape[1] ** 0.5) for factor in (1, 4)]}
    search = GridSearchCV(forest, grid, scoring="balanced_accuracy", cv=inner, refit=False).fit(train, labels)
    forest.set_params(n_estimators=300, **search.best_params_)
    probabilities = forest.fit(train, labels).predict_proba(test)
    return probabilities.argmax(axis=1), probabilities


PEERS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray, InnerSplits], Answer]] = {
    "linear SVM": linear_svm,
    "elastic net": elastic_net,
    "random forest": random_forest,
}


def peer_answers(task: Task, splits: Splits, peer: Callable[..., Answer]) -> list[Answer]:
    logs, answers = np.ascontiguousarray(task.logs.T), []
    for split in splits:
        labels, groups = task.labels[split.train], task.groups[split.train]
        n_folds = min(3, groups_per_class(labels, groups).min())
        inner = repeated_folds(labels, groups, n_folds=n_folds, repeats=1, seed=0)
        with warnings.catch_warnings(action="ignore"):
            answers.append(
                peer(logs[split.train], labels, logs[split.test], [(s.train, s.test) for s in inner])
            )
    return answers


def auto_answers(task: Task, splits: Splits) -> list[Answer]:
    study = Study(task.source, Engine())
    sets = Preprocessing("cpm", thins=True).fit(study, task.labels, task.groups, splits.train)
    predictions = cross_validate({"auto": Auto()}, sets, splits)["auto"]
    return [(prediction.predicted, prediction.scores) for prediction in predictions]


def measured(task: Task, splits: Splits, answers: list[Answer]) -> list[float]:
    """The `MEASURES`. A sample's Brier score is its squared error, summed over the classes."""
    truth = np.concatenate([task.labels[split.test] for split in splits])
    predicted, probabilities = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    balance = balancing_weights(truth)
    squares = np.square(probabilities - np.eye(truth.max() + 1)[truth]).sum(axis=1)
    return [
        100 * np.average(predicted != truth, weights=balance),
        squares.mean(),
        np.average(squares, weights=balance),
    ]


def _cached(path: Path | None, work: Callable[[], list[Answer]]) -> list[Answer]:
    if path is None:
        return work()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(work()))
    return pickle.loads(path.read_bytes())


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", choices=list(SETS), default="cohorts")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' answers")
    arguments = parser.parse_args()
    if not os.environ.get("OMICSGPU_TEST_DATA"):
        parser.error("set OMICSGPU_TEST_DATA to the folder that holds cohorts/")
    _row("Balanced error, %", "Classes", "auto", *PEERS)
    _row("---", *["---:"] * (2 + len(PEERS)))
    results = []
    for name, make in SETS[arguments.tasks].items():
        task = make()
        splits = task.splits(arguments.repeats)
        answers = [auto_answers(task, splits)]
        for title, peer in PEERS.items():
            path = arguments.cache and arguments.cache / f"{name} {title} {arguments.repeats}.pickle"
            answers.append(_cached(path, partial(peer_answers, task, splits, peer)))
        results.append([measured(task, splits, found) for found in answers])
        _row(name, task.labels.max() + 1, *(f"{error:.1f}" for error, *_ in results[-1]))
    for (title, decimals), means in zip(MEASURES.items(), np.mean(results, axis=0).T, strict=True):
        _row(f"**Mean {title}**", "", *(f"{mean:.{decimals}f}" for mean in means))


if __name__ == "__main__":
    main()
