"""The papers' comparison classifiers, each as a function from a fold's labels to an unfitted estimator."""

from typing import Any

import numpy as np


def _after_scaling(estimator: Any) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), estimator)


def rbf_svm(labels: np.ndarray) -> Any:
    """A Gaussian kernel of scale 1: exp(−|a − b|² / 2)."""
    from sklearn.svm import SVC

    return _after_scaling(SVC(kernel="rbf", gamma=0.5, class_weight="balanced", tol=1e-8))


def knn(labels: np.ndarray) -> Any:
    from sklearn.neighbors import KNeighborsClassifier

    return _after_scaling(KNeighborsClassifier(min(5, len(labels))))


def mlp(labels: np.ndarray) -> Any:
    """Trained by Adam: L-BFGS magnifies rounding errors until the answer depends on the device."""
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier((5, 5), activation="tanh", learning_rate_init=0.02, tol=1e-3, max_iter=2000)
    return _after_scaling(network)


def adaboost(labels: np.ndarray) -> Any:
    from sklearn.ensemble import AdaBoostClassifier

    return AdaBoostClassifier(n_estimators=100)


def rusboost(labels: np.ndarray) -> Any:
    """Leaves are of 5 samples, or of the smallest class's size: with more, no tree could split."""
    from imblearn.ensemble import RUSBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(min_samples_leaf=min(5, np.bincount(labels).min()))
    return RUSBoostClassifier(tree, n_estimators=1000, learning_rate=0.1)
