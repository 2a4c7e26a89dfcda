"""The classification tasks of `accuracy.py`: real cohorts, and harder variations on them.

`cohorts` and `variations` shaped the design of `auto`. `reserved` did not, and should not be used to tune it.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from omicsgpu.data.simulate import simulated_cohort
from omicsgpu.engine.source import Source, log_values
from omicsgpu.study.splits import Splits, groups_per_class, repeated_folds
from omicsgpu.transforms.normalisation import per_million

SCALES = {
    "alon_colon": "linear",
    "cervical": "counts",
    "gse183947_breast": "linear",
    "gse50760_colorectal": "linear",
    "montpick": "counts",
    "stemcells_4studies": "log",
    "tcga_brca_paired": "log",
    "tcga_coad_exon_chr11": "counts",
    "tcga_coad_paired": "log",
    "tcga_kich_counts": "counts",
    "tcga_kirc_mirna": "counts",
    "tcga_kirc_paired": "log",
    "tcga_luad_vs_lusc": "counts",
    "tcga_prad_paired": "log",
}


@dataclass(frozen=True, eq=False)
class Task:
    """`raw` is features × samples, on `scale`."""

    raw: np.ndarray
    scale: str
    labels: np.ndarray
    groups: np.ndarray

    @property
    def source(self) -> Source:
        return Source(self.raw, self.scale, self.raw.sum(axis=0) if self.scale == "counts" else None)

    @property
    def logs(self) -> np.ndarray:
        return per_million(self.source).apply(log_values(self.raw, self.scale))

    def splits(self, repeats: int) -> Splits:
        n_folds = min(5, groups_per_class(self.labels, self.groups).min())
        return repeated_folds(self.labels, self.groups, n_folds=n_folds, repeats=repeats, seed=0)

    def among(self, chosen: np.ndarray) -> "Task":
        raw, labels = self.raw[:, chosen], np.unique(self.labels[chosen], return_inverse=True)[1]
        return Task(raw[raw.any(axis=1)], self.scale, labels, self.groups[chosen])


def cohort(name: str, label: str = "label", only: str | None = None, n_classes: int = 8) -> Task:
    """The largest classes of a sheet's column, if they have three samples, among the samples labelled `only`."""
    folder = Path(os.environ["OMICSGPU_TEST_DATA"]) / "cohorts" / name
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t", dtype=str, index_col="sample")
    sheet = sheet if only is None else sheet[sheet["label"] == only]
    matrix = pd.read_csv(folder / "matrix.tsv.gz", sep="\t", index_col=0)[sheet.index].dropna()
    sizes = sheet[label].value_counts().head(n_classes)
    groups = pd.factorize(sheet.get("patient", sheet.index), sort=True)[0]
    task = Task(matrix.to_numpy(float), SCALES[name], pd.factorize(sheet[label], sort=True)[0], groups)
    return task.among(sheet[label].isin(sizes.index[sizes >= 3]).to_numpy())


def fewer_patients(name: str, n_patients: int) -> Task:
    task = cohort(name)
    kept = np.random.default_rng(1).choice(np.unique(task.groups), n_patients, replace=False)
    return task.among(np.isin(task.groups, kept))


def fewer_features(name: str, n_features: int, noise: float = 0) -> Task:
    """Random features, with Gaussian noise of `noise` times their standard deviation."""
    task, rng = cohort(name), np.random.default_rng(2)
    logs = rng.permutation(task.logs)[:n_features]
    return replace(task, raw=rng.normal(logs, noise * logs.std(axis=1, keepdims=True)), scale="log")


def mislabelled(name: str, share: float) -> Task:
    task, rng = cohort(name), np.random.default_rng(3)
    labels, chosen = task.labels.copy(), np.flatnonzero(rng.random(len(task.labels)) < share)
    labels[chosen] = rng.permutation(labels[chosen])
    return replace(task, labels=labels)


def _variable(name: str, only: str | None) -> tuple[Task, np.ndarray]:
    """Up to 200 samples and the 4,000 most variable features, most variable first."""
    task = cohort(name, only=only)
    task = task.among(np.arange(min(200, len(task.labels))))
    return task, task.logs[np.argsort(-task.logs.var(axis=1))[:4000]]


def hidden_genes(name: str, only: str | None, n_classes: int) -> Task:
    """A sample's class is which of some variable genes it expresses most. Those genes are left out."""
    task, logs = _variable(name, only)
    hidden = np.random.default_rng(4).choice(len(logs) // 4, n_classes, replace=False)
    labels = logs[hidden].argsort(axis=1).argsort(axis=1).argmax(axis=0)
    return Task(np.delete(logs, hidden, axis=0), "log", labels, task.groups)


def planted(name: str, only: str | None, n_classes: int, n_markers: int, effect: float) -> Task:
    """Random classes of unequal size, each moving its own markers by about `effect` standard deviations."""
    (task, logs), rng = _variable(name, only), np.random.default_rng(5)
    labels = rng.permutation((n_classes * (np.arange(logs.shape[1]) / logs.shape[1]) ** 1.3).astype(int))
    for label, markers in enumerate(rng.choice(len(logs), (n_classes, n_markers), replace=False)):
        logs[markers] += np.outer(rng.normal(0, effect * logs[markers].std(axis=1)), labels == label)
    return Task(logs, "log", labels, task.groups)


def simulated(n_samples: int, n_classes: int, n_markers: int, fold_change: float) -> Task:
    made = simulated_cohort(
        n_samples=n_samples,
        n_features=3000,
        n_markers=n_markers,
        n_classes=n_classes,
        imbalance=1.5,
        fold_change=fold_change,
    )
    labels = np.unique(made.sheet["label"], return_inverse=True)[1]
    return Task(made.values[:].astype(float), "counts", labels, np.arange(n_samples))


def _named(*tasks: "partial[Task]") -> dict[str, Callable[[], Task]]:
    return {f"{task.func.__name__}({', '.join(map(str, task.args))})": task for task in tasks}


SETS: dict[str, dict[str, Callable[[], Task]]] = {
    "cohorts": {name: partial(cohort, name) for name in SCALES}
    | {"montpick, by sex": partial(cohort, "montpick", "sex")},
    "variations": _named(
        partial(cohort, "stemcells_4studies", "batch"),
        partial(cohort, "tcga_brca_paired", "batch", "tumor", 4),
        partial(fewer_patients, "tcga_prad_paired", 14),
        partial(fewer_patients, "stemcells_4studies", 50),
        partial(fewer_features, "tcga_luad_vs_lusc", 100),
        partial(fewer_features, "tcga_prad_paired", 2000, 3),
        partial(fewer_features, "gse50760_colorectal", 2000),
        partial(mislabelled, "tcga_coad_paired", 0.3),
        partial(hidden_genes, "tcga_brca_paired", "tumor", 4),
        partial(hidden_genes, "tcga_kirc_mirna", "tumor", 3),
        partial(hidden_genes, "montpick", None, 2),
        partial(planted, "tcga_brca_paired", "tumor", 5, 5, 2),
        partial(planted, "montpick", None, 3, 200, 0.4),
        partial(simulated, 80, 2, 8, 1.8),
        partial(simulated, 120, 4, 300, 1.3),
    ),
    "reserved": _named(
        partial(cohort, "tcga_kirc_mirna", "batch", "tumor", 5),
        partial(cohort, "tcga_kirc_paired", "batch", "tumor", 3),
        partial(fewer_patients, "tcga_luad_vs_lusc", 30),
        partial(fewer_features, "cervical", 150),
        partial(fewer_features, "gse183947_breast", 3000, 4),
        partial(mislabelled, "stemcells_4studies", 0.25),
        partial(hidden_genes, "tcga_luad_vs_lusc", None, 5),
        partial(hidden_genes, "tcga_kirc_paired", "tumor", 2),
        partial(hidden_genes, "tcga_prad_paired", None, 3),
        partial(planted, "tcga_kich_counts", None, 4, 40, 0.9),
        partial(planted, "tcga_kirc_mirna", "tumor", 8, 4, 1.5),
        partial(simulated, 100, 6, 60, 2),
    ),
}
