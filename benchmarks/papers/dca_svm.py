"""The first paper's experiments, under its protocol and without the leak."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.fft import dct

from benchmarks.papers import published
from benchmarks.papers.trial import outcomes, predicted, table, trial
from omicsgpu.data.cohort import Cohort
from omicsgpu.device.arrays import to_host
from omicsgpu.evaluation.audit import Probes, coordinates, noise, published_dca
from omicsgpu.io.read import read
from omicsgpu.methods.base import Prediction
from omicsgpu.transforms.dca_settings import DCASettings

COHORTS = {"Breast": "tcga_brca_paired", "Kidney": "tcga_kirc_paired", "Prostate": "tcga_prad_paired"}
_DCA = DCASettings()
_NOISE_SEEDS = 3


class Experiment(NamedTuple):
    folds: int | str
    repeats: int
    peers: Sequence[str]
    paper: published.Rows


EXPERIMENTS = {
    "five-fold": Experiment(5, 5, ("svm", "pca-svm", "ica-svm", "nfs-svm", "pls-lr"), published.FIVE_FOLD),
    "one-half": Experiment("halves", 1, ("svm", "rusboost"), published.ONE_HALF),
    "hundred-halves": Experiment("halves", 100, ("svm",), published.HUNDRED_HALVES),
}
Means = dict[str, tuple[pd.Series, pd.Series]]
"""Each method's mean metrics, under the published protocol and without the leak."""


def _coordinates(probes: Probes) -> np.ndarray:
    return coordinates(to_host(probes.whole.samples().gram(_DCA.gram)))


def _file_order(probes: Probes, cohort: Cohort) -> np.ndarray:
    return np.argsort(pd.Index(cohort.sample_ids).get_indexer(probes.design.cohort.sample_ids))


def _denoised_first(probes: Probes, values: np.ndarray, order: np.ndarray) -> list[Prediction]:
    return probes.svm_on(published_dca(values, order, _DCA))


def compare(cohort: Cohort, experiment: Experiment) -> Means:
    """The published protocol splits samples, after DCA of them all. The leak-free one splits patients, first."""
    with trial(cohort, experiment.folds, experiment.repeats, group="none") as probes:
        leaky = _denoised_first(probes, _coordinates(probes), _file_order(probes, cohort))
        theirs = outcomes(probes, {"dca-svm": leaky, **predicted(probes, experiment.peers)})
    with trial(cohort, experiment.folds, experiment.repeats) as probes:
        ours = outcomes(probes, predicted(probes, list(theirs)))
    return {method: (theirs[method].mean(), ours[method].mean()) for method in theirs}


def comparison_table(means: Mapping[str, Means], paper: published.Rows) -> str:
    rows = []
    for cohort, methods in means.items():
        for method, (leaky, clean) in methods.items():
            quoted = paper.get((cohort, method), (None,) * len(published.DCA_METRICS))
            cells = [
                f"{'–' if value is None else f'{value:.2f}'} / {leaky[metric]:.1f} / {clean[metric]:.1f}"
                for metric, value in zip(published.DCA_METRICS, quoted, strict=True)
            ]
            rows.append([cohort, f"`{method}`", *cells])
    return table(["Cohort", "Method", *published.DCA_METRICS.values()], rows)


def orders(cohort: Cohort) -> dict[str, float]:
    """Five-fold accuracy of the published protocol in three orders, on the cohort and on noise of its shape."""
    rng = np.random.default_rng(0)
    with trial(cohort, 5, 5, group="none") as probes:
        in_file, labels = _file_order(probes, cohort), probes.design.labels
        series = {
            "file order": in_file,
            "sorted by class": in_file[np.argsort(labels[in_file], kind="stable")],
            "shuffled": rng.permutation(in_file),
        }
        data = {"Cohort": _coordinates(probes), "Noise": noise(cohort.n_features, len(labels), rng)}
        predictions = {
            f"{kind}, {name}": _denoised_first(probes, values, order)
            for kind, values in data.items()
            for name, order in series.items()
        }
        return {name: folds["accuracy"].mean() for name, folds in outcomes(probes, predictions).items()}


def orders_table(accuracies: Mapping[str, Mapping[str, float]]) -> str:
    rows = pd.DataFrame(accuracies).map("{:.1f}".format)
    return table(["Whole-cohort DCA on", *rows], rows.itertuples())


def on_noise(n_tumours: int, n_normals: int) -> pd.DataFrame:
    """Protocols × metrics: five folds of Gaussian noise with the paper's class sizes, averaged over seeds."""
    n_samples, results = n_tumours + n_normals, []
    labels = pd.Series(["tumor"] * n_tumours + ["normal"] * n_normals, [f"s{i:04}" for i in range(n_samples)])
    for rng in map(np.random.default_rng, range(_NOISE_SEEDS)):
        # A rotation keeps the Gram matrix, and brings the coordinates into the range of log values.
        values = dct(noise(published.N_GENES, n_samples, rng), axis=0, norm="ortho")
        frame = pd.DataFrame(values.T, labels.index).add_prefix("g")
        with trial(read(frame, samples=labels, scale="log"), 5, 1) as probes:
            predictions = {
                "Noise sorted by class, published protocol": _denoised_first(
                    probes, values, np.arange(n_samples)
                ),
                "Noise shuffled, published protocol": _denoised_first(
                    probes, values, rng.permutation(n_samples)
                ),
                "Noise sorted by class, leak-free `dca-svm`": predicted(probes, ["dca-svm"])["dca-svm"],
            }
            results.append(
                pd.DataFrame({name: folds.mean() for name, folds in outcomes(probes, predictions).items()})
            )
    return pd.concat(results).groupby(level=0).mean().T


def noise_table(means: Mapping[str, pd.DataFrame]) -> str:
    sizes = published.CLASS_SIZES
    cells = pd.DataFrame(
        {
            name: [f"{row.accuracy:.2f} ({row.balanced_accuracy:.1f})" for row in own.itertuples()]
            for name, own in means.items()
        },
        next(iter(means.values())).index,
    )
    rows = [
        ["The paper, on TCGA", *(published.FIVE_FOLD[name, "dca-svm"][0] for name in means)],
        *cells.itertuples(),
        [
            "Always saying tumour",
            *(f"{100 * sizes[name][0] / sum(sizes[name]):.2f} (50.0)" for name in means),
        ],
    ]
    return table(
        ["Accuracy (balanced)", *(f"{name}: {sizes[name][0]} + {sizes[name][1]}" for name in means)], rows
    )


def exon_tables(cohort: Cohort) -> str:
    """The paper's exon experiment: five folds of DCA-SVM on all exons, here with the plain SVM beside it."""
    name, experiment = f"{cohort.n_samples:,} × {cohort.n_features:,}", Experiment(5, 5, ("svm",), {})
    comparison = comparison_table({name: compare(cohort, experiment)}, {})
    legend = "Cells are: no figure in the paper / published protocol / leak-free."
    return "\n\n".join([legend, comparison, orders_table({"Accuracy": orders(cohort)})])
