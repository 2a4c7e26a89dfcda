"""Ways in which a result can be high for the wrong reason, each measured on the same folds."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.data.covariates import Coding, Covariates
from omicsgpu.data.design import Design
from omicsgpu.data.names import texts
from omicsgpu.data.replicates import FEWEST_FEATURES, TWIN_SHARE
from omicsgpu.device.arrays import to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.source import Source
from omicsgpu.evaluation.experiment import Experiment, LayerStudy
from omicsgpu.evaluation.runner import by_split, in_order
from omicsgpu.methods.base import Blendable, Prediction
from omicsgpu.methods.classify.panel import PanelMethod, held_out_on_panels
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.classify.svm import SVM
from omicsgpu.methods.clinical import Clinical
from omicsgpu.methods.lineup import Entry
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.primitives.eigen import falling_eigh
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import denoising
from omicsgpu.transforms.preprocessing import Preprocessing, TrainingSets

_NEIGHBOUR = 3


def coordinates(gram: np.ndarray) -> np.ndarray:
    """At most n features × n samples with this Gram matrix. DCA and the SVM cannot tell them from the real ones."""
    values, vectors = falling_eigh(gram)
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))).T)


def noise(n_features: int, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Coordinates for Gaussian noise of this shape, by Bartlett's decomposition of its Gram matrix."""
    rank = min(n_features, n_samples)
    factor = np.triu(rng.standard_normal((rank, n_samples)), 1)
    factor[np.diag_indices(rank)] = np.sqrt(rng.chisquare(n_features - np.arange(rank)))
    return factor


def published_dca(values: np.ndarray, order: np.ndarray, settings: DCASettings) -> np.ndarray:
    """Denoise all samples together, test samples included, with the wavelet running along `order`."""
    series = values[:, order]
    if settings.gram.centred:
        series = series - values.mean(axis=1, keepdims=True)
    return denoising(series.T @ series, "given", settings)(series)[:, np.argsort(order)]


@dataclass(frozen=True, eq=False)
class Probes:
    """`whole` is the cohort as one training set; `sets` are the real ones, those of `splits`."""

    design: Design
    whole: Folds
    sets: TrainingSets
    splits: Splits
    svm: SVM
    seed: int = 0

    def _study_of(self, values: np.ndarray) -> Study:
        return Study(Source(values), self.whole.study.engine.locally())

    def svm_on(self, values: np.ndarray) -> list[Prediction]:
        """The SVM on some other features × samples."""
        study = self._study_of(values)
        folds = Folds.of(study, Transform(), self.design.labels, self.design.groups, self.splits.train)
        return by_split(self.svm.held_out(folds), self.splits)

    def _entry_on(
        self, values: np.ndarray, entry: Entry, method: Blendable | None, clinical: Clinical | None
    ) -> list[Prediction]:
        layers = {MAIN_LAYER: LayerStudy(self._study_of(values), Preprocessing("none"))}
        design = self.design
        experiment = Experiment(
            layers, clinical, design.outcome, design.groups, {entry.name: entry}, {entry.base: method}
        )
        return experiment.cross_validate(self.splits)[entry.name]

    def _control(self, values: np.ndarray, levels: np.ndarray) -> list[Prediction]:
        """From technical terms × samples: the SVM for classes, and otherwise the regression of method `clinical`."""
        if self.design.outcome.kind == "classes":
            return self.svm_on(values)
        covariates = Covariates(Coding(texts(["control"] * len(levels)), levels), values)
        entry = Entry(CLINICAL, CLINICAL, (), clinical=True, is_joint=True)
        return self._entry_on(values, entry, None, Clinical(covariates, self.seed))

    def batch_only(self) -> list[Prediction] | None:
        batches = self.design.batches
        if batches is None:
            return None
        if self.design.outcome.kind != "classes":
            # A regression pays for each term, and one for a single sample would predict no other.
            batches = np.where(np.bincount(batches)[batches] > 1, batches, -1)
        codes = np.unique(batches)
        return self._control((batches == codes[:, None]).astype(np.float64), codes.astype(str))

    def depth_only(self) -> list[Prediction] | None:
        if self.design.cohort.scale != "counts":
            return None
        logs = np.log(self.design.cohort.library_size)
        return self._control((logs / (logs.std() if logs.std() > 1e-9 else np.inf))[None], texts([""]))

    def selected_first(self, method: PanelMethod) -> list[Prediction]:
        panel = method.panels(self.whole)
        parts = [
            held_out_on_panels(method.classifier, part, panel.repeat(len(part), axis=0))
            for part in self.sets.parts
        ]
        return by_split(in_order(self.sets, parts), self.splits)

    def panel_chosen_first(self, method: SmallPanel) -> list[Prediction]:
        """As `selected_first`, for method `panel`: the folds weight the features that all samples chose."""
        # Where every feature is constant none is chosen, and any will do.
        features = method.features(self.whole)
        values = self.whole.samples().values(features if len(features) else np.zeros(1, int))
        return self._entry_on(
            np.ascontiguousarray(values.T), Entry("panel", "panel", is_joint=True), method, None
        )

    def published(
        self, file_order: np.ndarray, settings: DCASettings, seed: int
    ) -> dict[str, list[Prediction]]:
        """The published protocol on the cohort in file order and shuffled, and on noise in file order."""
        rng = np.random.default_rng([seed, 0, 2])
        values = coordinates(to_host(uncentred(self.whole.samples()).gram(settings.gram)))
        cases = {
            "file_order": (values, file_order),
            "shuffled": (values, rng.permutation(len(file_order))),
            "noise": (noise(self.design.cohort.n_features, len(file_order), rng), file_order),
        }
        return {name: self.svm_on(published_dca(*case, settings)) for name, case in cases.items()}

    def duplicates(self, whole: Folds) -> list[tuple[int, int, float]]:
        """Pairs that are equal or nearly so in one matrix, with their distance over that to other patients nearby."""
        gram = to_host(uncentred(whole.samples()).gram(GramSummary()))
        distances = np.sqrt(np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0))
        related = self.design.groups == self.design.groups[:, None]
        place = min(_NEIGHBOUR, len(np.unique(self.design.groups)) - 1) - 1
        nearby = np.partition(np.where(related, np.inf, distances), place, axis=1)[:, place]
        distances /= np.maximum(np.minimum(nearby, nearby[:, None]), 1e-300)
        # With few features some pairs are close by chance, and only equal ones mean anything.
        limit = TWIN_SHARE if whole.study.source.n_features >= FEWEST_FEATURES else 1e-5
        first, second = np.nonzero(np.triu(distances < limit, 1))
        return [(int(a), int(b), float(distances[a, b])) for a, b in zip(first, second, strict=True)]
