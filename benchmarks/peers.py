"""What a user would write with the usual libraries."""

import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pywt
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.svm import SVC, LinearSVC

from omicsgpu.device.threads import core_count

_VOOM = """
suppressMessages(library(edgeR)); a <- commandArgs(TRUE); y <- scan(a[2], quiet = TRUE)
x <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), ncol = length(y))
cat(system.time(v <- voom(calcNormFactors(DGEList(x)), cbind(1, y), span = 0.5))[["elapsed"]])
writeBin(as.vector(v$weights), a[1])
"""


def installed(module: str) -> bool:
    if not find_spec(module):
        print(f"  ({module} is not installed, so it is left out)")
    return bool(find_spec(module))


def dca(X: np.ndarray) -> np.ndarray:
    """The published algorithm, with PyWavelets and scikit-learn's PCA."""
    level = min(7, (len(X) - 1).bit_length())
    bands = pywt.wavedec(X, "db8", "periodization", level, axis=0)
    for index, band in enumerate(bands):
        if len(band) > 1:
            pca = PCA(1 if index > level - 2 else 0.95, random_state=0)
            bands[index] = pca.inverse_transform(pca.fit_transform(band))
    return pywt.waverec(bands, "db8", "periodization", axis=0)[: len(X)]


def svm_fold(X: np.ndarray, y: np.ndarray, test: np.ndarray, *, denoise: bool) -> np.ndarray:
    """One fold of `LinearSVC` on centred float32, after DCA of the training samples, sorted by class."""
    train = np.flatnonzero(~test)[np.argsort(y[~test], kind="stable")]
    values = X[train]
    mean = values.mean(axis=0)
    values -= mean
    with warnings.catch_warnings(action="ignore"):
        fitted = LinearSVC(max_iter=100, class_weight="balanced").fit(
            dca(values) if denoise else values, y[train]
        )
    return fitted.predict(X[test] - mean)


def _log_cpm_gram(counts: np.ndarray) -> np.ndarray:
    X = counts + 0.5
    X *= 1e6 / (counts.sum(axis=1, keepdims=True) + 1)
    np.log2(X, out=X)
    X -= X.mean(axis=0)
    return X @ X.T


def _margins(gram: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    machine = SVC(kernel="precomputed", class_weight="balanced").fit(gram[np.ix_(~test, ~test)], y[~test])
    return machine.decision_function(gram[np.ix_(test, ~test)])


def expert_svm(counts: np.ndarray, y: np.ndarray, tests: list[np.ndarray]) -> list[np.ndarray]:
    """Log-CPM, one NumPy Gram matrix, and libsvm on its blocks. Returns each fold's margins."""
    gram = _log_cpm_gram(counts)
    return [_margins(gram, y, test) for test in tests]


def expert_permutations(counts: np.ndarray, y: np.ndarray, n_permutations: int) -> list[float]:
    """The same on five new folds of each permutation. Returns the balanced accuracies."""
    gram = _log_cpm_gram(counts)
    rng = np.random.default_rng(0)
    scores = []
    for _ in range(n_permutations):
        labels = rng.permutation(y)
        folds = np.argsort(np.lexsort((rng.random(len(y)), labels))) % 5
        called = np.empty_like(labels)
        for fold in range(5):
            called[folds == fold] = _margins(gram, labels, folds == fold) > 0
        scores.append((called[labels].mean() + 1 - called[~labels].mean()) / 2)
    return scores


def two_sample_tests(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Welch's |t|, and |AUC − 1/2| from the Mann-Whitney U."""
    ones, zeros = X[y], X[~y]
    u = stats.mannwhitneyu(ones, zeros, method="asymptotic").statistic
    return np.abs(stats.ttest_ind(ones, zeros, equal_var=False).statistic), np.abs(
        u / len(ones) / len(zeros) - 0.5
    )


def two_sample_tests_in_blocks(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    blocks = np.array_split(X, 1 + X.size // 10**6, axis=1)
    with ThreadPoolExecutor(core_count()) as pool:
        return np.hstack(list(pool.map(lambda block: two_sample_tests(np.asfortranarray(block), y), blocks)))


def illico_auc(X: np.ndarray, y: np.ndarray, n_threads: int) -> np.ndarray:
    import anndata
    from illico import asymptotic_wilcoxon
    from loguru import logger

    logger.remove()
    data = anndata.AnnData(X, pd.DataFrame({"y": np.where(y, "one", "zero")}).rename(index=str))
    table = asymptotic_wilcoxon(data, is_log1p=True, group_keys="y", n_threads=n_threads, groups=["one"])
    return np.abs(table.loc["one"]["statistic"].to_numpy() / y.sum() / (~y).sum() - 0.5)


def r_voom(counts: np.ndarray, y: np.ndarray, scratch: Path) -> tuple[np.ndarray, float] | None:
    """edgeR's TMM and limma's weights, with R's own timing of just those calls; None without them."""
    values, labels = scratch / "voom.bin", scratch / "voom.txt"
    counts.astype(np.float64).tofile(values)
    np.savetxt(labels, y, "%d")
    try:
        seconds = float(
            subprocess.check_output(["Rscript", "-e", _VOOM.strip().replace("\n", "; "), values, labels])
        )
    except (OSError, subprocess.CalledProcessError):
        print("  (R with edgeR is not installed, so it is left out)")
        return None
    return np.fromfile(values).reshape(counts.shape), seconds


def gpy_probabilities(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    import GPy

    model = GPy.models.GPClassification(X, y[:, None].astype(float), GPy.kern.RBF(X.shape[1], lengthscale=4))
    model.optimize()
    return model.predict(X)[0][:, 0]
