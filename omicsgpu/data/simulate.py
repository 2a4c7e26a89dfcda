"""Simulated RNA-seq cohorts."""

import math

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Spool, spans
from omicsgpu.data.names import texts
from omicsgpu.data.roles import OUTCOME_ROLES
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import InputError, require_choice, require_whole, track
from omicsgpu.options import OUTCOMES

_IMBALANCE = 3.0
_N_FACTORS = 10
_FACTOR_SD = 0.15
_AGE_EFFECT = 0.6
_DEPTH_SD = 0.35
_EXON_SD = 0.5
_EXON_DISPERSION = 0.02
_SKIPPED_EXON = 1
"""The position, in its gene, of an exon that is skipped."""
_BLOCK_VALUES = 1 << 19


def _class_labels(n_samples: int, n_classes: int, imbalance: float, rng: np.random.Generator) -> np.ndarray:
    shares = np.array([1.0] + [imbalance] * (n_classes - 1))
    sizes = 1 + np.diff(np.round(np.cumsum(shares) / shares.sum() * (n_samples - n_classes)), prepend=0)
    return rng.permutation(np.repeat(np.arange(n_classes), sizes.astype(int)))


def _clinical_sheet(outcome: str, score: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A value, or survival in months, that follows the samples' hidden score and their age, but not their sex."""
    ageing = rng.standard_normal(len(score))
    risk = score + _AGE_EFFECT * ageing
    if outcome == "value":
        sheet = {"value": texts(f"{value:.2f}" for value in rng.normal(50 + 10 * risk, 5))}
    else:
        lifetime = rng.exponential(48 * np.exp(-risk))
        follow_up = rng.uniform(12, 120, len(score))
        sheet = {
            "time": texts(f"{time:.2f}" for time in np.minimum(lifetime, follow_up)),
            "event": texts("1" if is_event else "0" for is_event in lifetime <= follow_up),
        }
    sheet["age"] = texts(f"{age:.0f}" for age in 60 + 10 * ageing)
    sheet["sex"] = rng.choice(texts(["female", "male"]), len(score))
    return sheet


def _changed_classes(n_genes: int, genes: np.ndarray, n_classes: int) -> np.ndarray:
    """For each gene its tumour class, dealt to `genes` in turn; -1 for the others."""
    classes = np.full(n_genes, -1)
    classes[genes] = 1 + np.arange(len(genes)) % (n_classes - 1)
    return classes


def _exon_means(
    gene_means: np.ndarray, inclusion: np.ndarray, n_exons: int, rng: np.random.Generator
) -> np.ndarray:
    """Exons × samples, from genes × samples. `inclusion` multiplies the exon that may be skipped."""
    n_genes, n_samples = gene_means.shape
    lengths = rng.lognormal(0, _EXON_SD, (n_genes, n_exons, 1))
    noise = _EXON_DISPERSION * rng.standard_gamma(1 / _EXON_DISPERSION, (n_genes, n_exons, n_samples))
    means = gene_means[:, None] * lengths * noise
    means[:, _SKIPPED_EXON] *= inclusion
    return means.reshape(-1, n_samples)


def simulated_cohort(
    *,
    n_samples: int,
    n_features: int,
    outcome: str = "classes",
    n_markers: int | None = None,
    n_classes: int = 2,
    imbalance: float = _IMBALANCE,
    fold_change: float = 3.0,
    exons_per_gene: int = 1,
    n_skipped: int = 0,
    seed: int = 0,
) -> Cohort:
    """Negative binomial counts with varied depth, correlated features and planted markers.

    Args:
        outcome: `classes`, `value` or `survival`. The last two follow a hidden score, and a marker changes by
            `fold_change` over two of its standard deviations. Exons are skipped where it is above average.
        n_markers: how many features differ by class; by default 1%, and at least 10. They are named
            `marker_...`, and each is raised or lowered by `fold_change` in one tumour class.
        imbalance: the size of each tumour class over that of the class `normal`.
        exons_per_gene: above 1, the features are exons, named `GENE:E001` and so on, and the markers are whole
            genes that change in level. The last gene has the exons that are left.
        n_skipped: how many other genes, named `skipped_...`, have their exon `E002` lowered by `fold_change`
            in one tumour class.
    """
    require_choice("outcome", outcome, OUTCOMES)
    if outcome != "classes" and (n_classes, imbalance) != (2, _IMBALANCE):
        raise InputError(
            f"--n-classes and --imbalance are for classes. Leave them out with --outcome {outcome}."
        )
    require_whole("n_classes", n_classes, 2)
    require_whole("n_samples", n_samples, n_classes)
    require_whole("n_features", n_features, 1)
    require_whole("seed", seed, 0)
    require_whole("exons_per_gene", exons_per_gene, 1)
    require_whole("n_skipped", n_skipped, 0)
    if n_skipped and exons_per_gene == 1:
        raise InputError("--n-skipped needs genes of several exons. Give --exons-per-gene.")
    if exons_per_gene > n_features:
        raise InputError(f"exons_per_gene ({exons_per_gene}) cannot exceed n_features ({n_features}).")
    n_genes = math.ceil(n_features / exons_per_gene)
    n_whole_genes = n_features // exons_per_gene
    if n_markers is None:
        n_markers = min(max(n_genes // 100, 10), max(n_whole_genes - n_skipped, 0))
    require_whole("n_markers", n_markers, 0)
    if n_markers > n_features:
        raise InputError(f"n_markers ({n_markers}) cannot exceed n_features ({n_features}).")
    if n_markers + n_skipped > n_whole_genes:
        raise InputError(
            f"n_markers ({n_markers}) and n_skipped ({n_skipped}) together cannot exceed the number of genes "
            f"({n_whole_genes})."
        )
    if not (0 < imbalance < np.inf and 1e-3 <= fold_change <= 1e3):
        raise InputError("imbalance must be above 0, and fold_change from 0.001 to 1,000.")

    rng = np.random.default_rng(seed)
    if outcome == "classes":
        labels = _class_labels(n_samples, n_classes, imbalance, rng)
        classes = ["normal", *(["tumor"] if n_classes == 2 else [f"tumor_{c}" for c in range(1, n_classes)])]
        sheet = {"label": texts(classes)[labels]}
        roles = {}
        score = None
    else:
        score = rng.standard_normal(n_samples)
        labels = (score > 0).astype(int)
        sheet = _clinical_sheet(outcome, score, rng)
        roles = {role: role for role in OUTCOME_ROLES[outcome]}
    log_depth = rng.normal(0, _DEPTH_SD, n_samples)
    factors = rng.standard_normal((_N_FACTORS, n_samples))
    log_mean = np.clip(rng.normal(3.5, 1.7, n_genes), -1, 11)
    planted = rng.choice(n_whole_genes, n_markers + n_skipped, replace=False)
    log_mean[planted] = np.maximum(log_mean[planted], 3.5)
    markers = planted[:n_markers]
    changed_class = _changed_classes(n_genes, markers, n_classes)
    skipping_class = _changed_classes(n_genes, planted[n_markers:], n_classes)
    change = np.zeros(n_genes)
    change[markers] = rng.choice([-1, 1], n_markers) * np.log(fold_change)

    def counts(span: slice) -> np.ndarray:
        """The features of a run of genes."""
        rng = np.random.default_rng([seed, 1, span.start])
        base = log_mean[span, None]
        mean = rng.normal(0, _FACTOR_SD, (len(base), _N_FACTORS)) @ factors
        exposure = changed_class[span, None] == labels if score is None else score / 2
        mean += base + log_depth + change[span, None] * exposure
        dispersion = 0.1 + 0.5 * np.exp(-base / 2)
        expected = np.exp(mean) * dispersion * rng.standard_gamma(1 / dispersion, mean.shape)
        if exons_per_gene > 1:
            inclusion = np.where(skipping_class[span, None] == labels, 1 / fold_change, 1)
            expected = _exon_means(expected, inclusion, exons_per_gene, rng)
        return rng.poisson(expected[: n_features - span.start * exons_per_gene])

    values = Spool(n_samples)
    library_size = np.zeros(n_samples)
    seen = []
    cuts = spans((n_genes, exons_per_gene * n_samples), _BLOCK_VALUES)
    for block in track(ordered_map(counts, cuts), "Simulating", len(cuts)):
        seen.append(block.any(axis=1))
        values.append(block[seen[-1]])
        library_size += block.sum(axis=0)
    if not library_size.all():
        raise InputError("A simulated sample has no counts at all. Ask for more features.")

    kept = np.concatenate(seen)
    kinds = np.full(n_genes, "feature" if exons_per_gene == 1 else "gene", object)
    kinds[changed_class > 0] = "marker"
    kinds[skipping_class > 0] = "skipped"
    width = len(str(n_genes))
    names = np.array([f"{kind}_{i:0{width}}" for i, kind in enumerate(kinds, 1)], object)
    genes = None
    if exons_per_gene > 1:
        genes = names.repeat(exons_per_gene)[:n_features]
        names = np.array([f"{gene}:E{1 + i % exons_per_gene:03}" for i, gene in enumerate(genes)], object)
    return Cohort(
        values=values,
        feature_ids=names[kept],
        sample_ids=np.array([f"S{i:0{len(str(n_samples))}}" for i in range(1, n_samples + 1)], object),
        scale="counts",
        library_size=library_size,
        sheet=sheet,
        roles=roles,
        zero_features=names[~kept],
        genes=None if genes is None else genes[kept],
    )
