"""Methods that select a panel of features in the training fold, and classify on it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from omicsgpu.device.arrays import Array
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify import gp
from omicsgpu.methods.classify.gp_fit import MAX_EXACT_SAMPLES, N_INDUCING
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.select.base import NO_FEATURE, Selector
from omicsgpu.methods.thresholds import are_unequal, shifted
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.batch_centring import BatchCentring


class PanelHead(Protocol):
    """A classifier fitted on a panel."""

    def predict(self, values: np.ndarray) -> Prediction:
        """From samples × the panel's features."""


class PanelClassifier(Protocol):
    def bytes_per_problem(self, folds: Folds) -> int: ...

    def held_out(self, folds: Folds, values: Array, used: np.ndarray) -> Prediction:
        """`values` are problems × samples × features. `used` (problems × features) is false for padding."""

    def fit(self, folds: Folds, values: np.ndarray) -> PanelHead:
        """For a batch of one problem, from its training samples × features."""


@dataclass(frozen=True, eq=False)
class GPHead:
    """`offsets` are added to the classes' log odds."""

    process: gp.GaussianProcess | gp.SparseGaussianProcess
    offsets: np.ndarray | None = None

    def predict(self, values: np.ndarray) -> Prediction:
        prediction = Prediction(self.process.probabilities(values), probabilistic=True)
        return prediction if self.offsets is None else shifted(prediction, self.offsets)


def _most_training(folds: Folds) -> int:
    return int(folds.class_sizes.sum(axis=1).max())


def _notify_if_approximate(folds: Folds) -> None:
    if _most_training(folds) > MAX_EXACT_SAMPLES:
        folds.study.notify(
            f"With over {MAX_EXACT_SAMPLES:,} training samples, the Gaussian process is approximated "
            f"through {N_INDUCING} of them (inducing points)."
        )


@dataclass(frozen=True)
class GP:
    """With `equal_priors`, the probabilities of unequal classes are divided by their sizes in training."""

    length_scale: float | None = None
    signal_sd: float | None = None
    equal_priors: bool = True

    def _offsets(self, folds: Folds) -> np.ndarray:
        is_shifted = are_unequal(folds) & self.equal_priors
        return np.where(is_shifted[:, None], -np.log(folds.class_sizes), 0.0)

    def _settings(self, folds: Folds, samples: np.ndarray | slice) -> dict[str, Any]:
        transform = folds.transform
        batches = transform.batches[samples] if isinstance(transform, BatchCentring) else None
        return {"length_scale": self.length_scale, "signal_sd": self.signal_sd, "batches": batches}

    def bytes_per_problem(self, folds: Folds) -> int:
        _notify_if_approximate(folds)
        return gp.bytes_per_problem(_most_training(folds), folds.n_classes)

    def held_out(self, folds: Folds, values: Array, used: np.ndarray) -> Prediction:
        values = folds.device.xp.ascontiguousarray(values * folds.device.put(used[:, None, :]))
        probabilities = gp.held_out_probabilities(
            values, folds.labels, folds.n_classes, **self._settings(folds, slice(None))
        )
        prediction = Prediction.held_out(folds, probabilities.transpose(0, 2, 1), probabilistic=True)
        return shifted(prediction, folds.for_held_out(self._offsets(folds)))

    def fit(self, folds: Folds, values: np.ndarray) -> GPHead:
        _notify_if_approximate(folds)
        labels = folds.labels[folds.train]
        settings = self._settings(folds, folds.train[0])
        return GPHead(
            gp.fit_gp(values, labels, folds.n_classes, folds.device, **settings), self._offsets(folds)[0]
        )


@dataclass(frozen=True, eq=False)
class Panel:
    """A few features, and the model that reads their values."""

    features: np.ndarray
    head: Any
    """A `PanelHead`."""

    def scores(self, samples: Samples) -> np.ndarray:
        """Only where the head has them, as those of `Blendable` methods do."""
        return self.head.scores(samples.values(self.features))

    def predict(self, samples: Samples) -> Prediction:
        return self.head.predict(samples.values(self.features))


def _on_batch(
    classifier: PanelClassifier, used: np.ndarray, batch: Folds, span: slice, values: Array
) -> Prediction:
    return classifier.held_out(batch, values.transpose(0, 2, 1), used[span])


def held_out_on_panels(classifier: PanelClassifier, folds: Folds, panels: np.ndarray) -> Prediction:
    """As `Method.held_out`, with each problem's features in a row of `panels`."""
    function = partial(_on_batch, classifier, panels != NO_FEATURE)
    bytes_each = classifier.bytes_per_problem(folds) + 8 * 3 * folds.n_samples * panels.shape[1]
    return Prediction.joined(
        each_on_panels(folds, panels, function, "Fitting on panels", bytes_each=bytes_each)
    )


@dataclass(frozen=True)
class PanelMethod:
    selector: Selector
    classifier: PanelClassifier
    top: int

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return self.selector.summaries(folds)

    def panels(self, folds: Folds) -> np.ndarray:
        """Methods with the same selector share its work."""
        return folds.once((self.selector, self.top), partial(self.selector.select, folds, self.top))

    def held_out(self, folds: Folds) -> Prediction:
        return held_out_on_panels(self.classifier, folds, self.panels(folds))

    def fit(self, folds: Folds) -> Panel:
        panel = self.panels(folds)[0]
        features = panel[panel != NO_FEATURE]
        return Panel(features, self.classifier.fit(folds, folds.samples().values(features)[folds.train[0]]))
