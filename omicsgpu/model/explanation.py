"""Which features a model uses, and which of them moved each sample's score."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.methods.classify.plda import PoissonModel
from omicsgpu.methods.effects import Effects, Typical
from omicsgpu.model.novelty import Novelty
from omicsgpu.study.study import Samples

OTHERS = "(other features)"
BASELINE = "(baseline)"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of `explain`.

    Attributes:
        weights: a row per feature that the model uses and scored class, the most important feature first.
        contributions: for each sample and scored class, the features that moved its score most; None without data.
        formula: for method `panel`, the weights and the intercept that give its score by hand; otherwise None.
        names: of all the model's features.
    """

    weights: pd.DataFrame
    contributions: pd.DataFrame | None
    formula: pd.DataFrame | None
    names: FeatureNames

    def __repr__(self) -> str:
        return repr(self.weights)


@dataclass(frozen=True, eq=False)
class Explainer:
    """Makes the tables of `explain` for one matrix's model, or for the clinical one.

    Attributes:
        classes: the names of the scores. A value or survival has one.
        power: that of the counts which the weights are on; None where they are on log values.
    """

    effects: Effects
    typical: Typical
    novelty: Novelty
    names: FeatureNames
    classes: tuple[str, ...]
    positive: str | None
    power: float | None

    @staticmethod
    def power_of(classifier: object) -> float | None:
        return classifier.sizing.power if isinstance(classifier, PoissonModel) else None

    @cached_property
    def contrasts(self) -> dict[str, np.ndarray]:
        """Each scored class's weights on the classes: the positive one against the other, or each against the mean."""
        unit = np.eye(len(self.classes))
        if len(unit) == 1:
            return {self.classes[0]: unit[0]}
        if self.positive is not None:
            return {self.positive: 2 * unit[self.classes.index(self.positive)] - 1}
        return dict(zip(self.classes, unit - 1 / len(unit), strict=True))

    @cached_property
    def _weights(self) -> np.ndarray:
        """The used features × the scored classes."""
        return self.effects.weights @ np.array(list(self.contrasts.values())).T

    @cached_property
    def _per_log(self) -> np.ndarray:
        """The used features × classes, for one unit of the log value and up to a common factor."""
        if self.power is None or self.typical.shares is None:
            return self.effects.weights
        return self.effects.weights * self.typical.shares[self.effects.features, None] ** self.power

    @cached_property
    def importance(self) -> np.ndarray:
        """Each used feature's share of the weights, in standard deviations of the features in training."""
        sizes = self.effects.sizes
        if sizes is None:
            features = self.effects.features
            spreads = np.sqrt(self.novelty.variances[features] + self.novelty.means[features].var(axis=1))
            sizes = _lengths(self._per_log) * spreads
        return sizes / (sizes.sum() or 1)

    def absent_share(self, present: np.ndarray) -> float:
        """How much of the model is lost without the other features: of its importance, or of what parts two classes."""
        absent = ~present[self.effects.features]
        means = self.novelty.means[self.effects.features]
        shares = [self.importance[absent].sum()]
        for first, second in combinations(range(len(self.classes)), 2):
            gaps = abs(
                (self._per_log[:, first] - self._per_log[:, second]) * (means[:, first] - means[:, second])
            )
            shares.append(gaps[absent].sum() / (gaps.sum() or 1))
        return float(max(shares))

    @cached_property
    def _id_order(self) -> np.ndarray:
        return np.argsort(np.argsort(self.names.ids[self.effects.features], kind="stable"))

    def weights_table(self) -> pd.DataFrame:
        order = np.lexsort((self._id_order, -self.importance.round(14)))
        rows = order.repeat(len(self.contrasts))
        names = self.names.take(self.effects.features[rows])
        return pd.DataFrame(
            {
                "feature": names.ids.astype(object),
                "class": np.tile(np.array(list(self.contrasts), object), len(order)),
                "weight": self._weights[order].ravel(),
                "importance": self.importance[rows],
                **names.columns(),
            }
        )

    def contributions_table(self, samples: Samples, sample_ids: np.ndarray, top: int) -> pd.DataFrame:
        """For each sample and scored class: the `top` largest terms, then what makes up the rest of its score."""
        terms_of, baselines = self.effects.breakdown(samples, self.typical)
        n_shown = min(top, len(self.effects.features))
        closing = []
        if baselines is not None:
            closing = [OTHERS, BASELINE] if n_shown < len(self.effects.features) else [BASELINE]
        shape = len(sample_ids), len(self.contrasts), n_shown + len(closing)
        features = np.zeros(shape, int)
        values = np.empty(shape)
        for place, contrast in enumerate(self.contrasts.values()):
            terms = terms_of(contrast)
            largest = _largest(abs(terms), n_shown)
            features[:, place, :n_shown] = self.effects.features[largest]
            values[:, place, :n_shown] = np.take_along_axis(terms, largest, axis=1)
            if OTHERS in closing:
                values[:, place, -2] = terms.sum(axis=1) - values[:, place, :n_shown].sum(axis=1)
            if baselines is not None:
                values[:, place, -1] = baselines @ contrast
        names = self.names.take(features.ravel())
        columns = {"feature": names.ids.astype(object), **names.columns()}
        for title, column in columns.items():
            column.reshape(shape)[:, :, n_shown:] = closing if title == "feature" else ""
        return pd.DataFrame(
            {
                "sample": sample_ids.repeat(shape[1] * shape[2]),
                "feature": columns.pop("feature"),
                "class": np.tile(np.array(list(self.contrasts), object).repeat(shape[2]), shape[0]),
                "contribution": values.ravel(),
                **columns,
            }
        )


def _lengths(weights: np.ndarray) -> np.ndarray:
    """How large each row of weights on the outputs is. Only the differences between classes count."""
    return abs(weights[:, 0]) if weights.shape[1] == 1 else weights.std(axis=1)


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """Each row's columns of the largest sizes, falling."""
    if count == 0:
        return np.empty((len(sizes), 0), int)
    some = np.argpartition(-sizes, count - 1, axis=1)[:, :count]
    return np.take_along_axis(
        some, np.argsort(-np.take_along_axis(sizes, some, axis=1), axis=1, kind="stable"), axis=1
    )
