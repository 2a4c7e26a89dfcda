"""Simulated RNA-seq cohorts."""

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Spool, spans
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import InputError, require_whole, track

_N_FACTORS = 10
_FACTOR_SD = 0.15
_DEPTH_SD = 0.35
_BLOCK_VALUES = 1 << 19


def _class_labels(n_samples: int, n_classes: int, imbalance: float, rng: np.random.Generator) -> np.ndarray:
    shares = np.array([1.0] + [imbalance] * (n_classes - 1))
    sizes = 1 + np.diff(np.round(np.cumsum(shares) / shares.sum() * (n_samples - n_classes)), prepend=0)
    return rng.permutation(np.repeat(np.arange(n_classes), sizes.astype(int)))


def simulated_cohort(
    *,
    n_samples: int,
    n_features: int,
    n_markers: int | None = None,
    n_classes: int = 2,
    imbalance: float = 3.0,
    fold_change: float = 3.0,
    seed: int = 0,
) -> Cohort:
    """Negative binomial counts with varied depth, correlated features and planted markers.

    Args:
        n_markers: how many features differ by class; by default 1%, and at least 10. They are named
            `marker_...`, and each is raised or lowered by `fold_change` in one tumour class.
        imbalance: the size of each tumour class over that of the class `normal`.
    """
    require_whole("n_classes", n_classes, 2)
    require_whole("n_samples", n_samples, n_classes)
    require_whole("n_features", n_features, 1)
    require_whole("seed", seed, 0)
    if n_markers is None:
        n_markers = min(max(n_features // 100, 10), n_features)
    require_whole("n_markers", n_markers, 0)
    if n_markers > n_features:
        raise InputError(f"n_markers ({n_markers}) cannot exceed n_features ({n_features}).")
    if not (0 < imbalance < np.inf and 1e-3 <= fold_change <= 1e3):
        raise InputError("imbalance must be above 0, and fold_change from 0.001 to 1,000.")

    rng = np.random.default_rng(seed)
    labels = _class_labels(n_samples, n_classes, imbalance, rng)
    log_depth = rng.normal(0, _DEPTH_SD, n_samples)
    factors = rng.standard_normal((_N_FACTORS, n_samples))
    log_mean = np.clip(rng.normal(3.5, 1.7, n_features), -1, 11)
    markers = rng.choice(n_features, n_markers, replace=False)
    log_mean[markers] = np.maximum(log_mean[markers], 3.5)
    changed_class = np.full(n_features, -1)
    change = np.zeros(n_features)
    changed_class[markers] = 1 + np.arange(n_markers) % (n_classes - 1)
    change[markers] = rng.choice([-1, 1], n_markers) * np.log(fold_change)

    def counts(span: slice) -> np.ndarray:
        rng = np.random.default_rng([seed, 1, span.start])
        base = log_mean[span, None]
        mean = rng.normal(0, _FACTOR_SD, (len(base), _N_FACTORS)) @ factors
        mean += base + log_depth + change[span, None] * (changed_class[span, None] == labels)
        dispersion = 0.1 + 0.5 * np.exp(-base / 2)
        return rng.poisson(np.exp(mean) * dispersion * rng.standard_gamma(1 / dispersion, mean.shape))

    values = Spool(n_samples)
    library_size = np.zeros(n_samples)
    seen = []
    cuts = spans((n_features, n_samples), _BLOCK_VALUES)
    for block in track(ordered_map(counts, cuts), "Simulating", len(cuts)):
        seen.append(block.any(axis=1))
        values.append(block[seen[-1]])
        library_size += block.sum(axis=0)
    if not library_size.all():
        raise InputError("A simulated sample has no counts at all. Ask for more features.")

    kept = np.concatenate(seen)
    width = len(str(n_features))
    names = np.array(
        [f"{'marker' if c > 0 else 'feature'}_{i:0{width}}" for i, c in enumerate(changed_class.tolist(), 1)],
        object,
    )
    classes = ["normal", *(["tumor"] if n_classes == 2 else [f"tumor_{c}" for c in range(1, n_classes)])]
    return Cohort(
        values=values,
        feature_ids=names[kept],
        sample_ids=np.array([f"S{i:0{len(str(n_samples))}}" for i in range(1, n_samples + 1)], object),
        scale="counts",
        library_size=library_size,
        sheet={"label": np.array(classes, object)[labels]},
        zero_features=names[~kept],
    )
