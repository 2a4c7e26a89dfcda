"""The Gaussian process classifier: squared-exponential kernel, probit likelihood, zero mean.

On standardised features, k(a, b) = signal_sd² exp(−|a − b|² / (2 length_scale²)). Hyperparameters
that are not given maximise EP's marginal likelihood times a weak prior, without which separable
classes would send `signal_sd` to infinity. The prior is log-normal, with a factor of ten at two
standard deviations. Its medians are 3 for `signal_sd` and, for `length_scale`, the root mean square
distance between two training samples.

Where the samples come in batches, training adds a fixed term for each batch's mix of classes, and prediction
leaves it out. Centring does not hide a batch from a curved function: it moves tied zeros, and keeps spreads.

With more than two classes, each has a *latent function* against the rest, with hyperparameters of its own.
Above `MAX_EXACT_SAMPLES` training samples, the kernel is approximated through `N_INDUCING` of them.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Real

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.device.linalg import inverse_cholesky
from omicsgpu.device.memory import allowance, budget
from omicsgpu.device.threads import lapack_has_the_cores
from omicsgpu.messages import InputError
from omicsgpu.methods.classify.gp_fit import (
    MAX_COLD_SAMPLES,
    MAX_EXACT_SAMPLES,
    N_INDUCING,
    LatentFit,
    class_probabilities,
    fit_and_predict,
    fit_latents,
    latent_margins,
    standardisation,
    standardise,
)
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.primitives.covariance import Scales, covariance, squared_distances

LENGTH_SCALE_RANGE = (1e-3, 1e6)
SIGNAL_SD_RANGE = (1e-6, 1e3)

BATCH_BYTES = {"cpu": 2**25, "cuda": 2**33}
"""The most that a batch of latent functions takes: on the CPU, what stays in the cache."""


@dataclass(frozen=True)
class GaussianProcess:
    """A fitted classifier, with one latent function for two classes and one per class for more.

    `centre` and `scale`, (n_features,), standardise a sample; a constant feature's scale is infinite,
    so it is ignored. `points` are the standardised training samples. `site_precisions` and `weights`
    are (n_latent, n_samples), and the other fields (n_latent,). The likelihood leaves out the prior.
    """

    centre: np.ndarray
    scale: np.ndarray
    points: np.ndarray
    site_precisions: np.ndarray
    weights: np.ndarray
    length_scale: np.ndarray
    signal_sd: np.ndarray
    log_marginal_likelihood: np.ndarray

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities, (n_samples, n_classes), for finite values on the training scale."""
        points = standardise(values, self.centre, self.scale)[None]
        basis = self.points[None]
        distances = squared_distances(basis, basis)
        # A site that says nothing may have a precision of zero.
        noise = 1 / np.maximum(self.site_precisions, 1e-30)
        margins = np.empty((len(values), len(self.weights)))
        for latent, weights in enumerate(self.weights):
            scales = Scales.of(self.length_scale[latent], self.signal_sd[latent])
            explained = inverse_cholesky(covariance(distances, scales), noise[latent, None])
            margins[:, latent] = latent_margins(points, basis, scales, weights[None], explained, None)[0]
        return class_probabilities(margins)


@dataclass(frozen=True)
class SparseGaussianProcess:
    """The same through inducing points, which are its `points`.

    `weights` is (n_latent, n_points). `explained` and `uncertain`, (n_latent, n_points, n_points), give the
    variance, as in `omicsgpu.primitives.covariance.Posterior`.
    """

    centre: np.ndarray
    scale: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    explained: np.ndarray
    uncertain: np.ndarray
    length_scale: np.ndarray
    signal_sd: np.ndarray
    log_marginal_likelihood: np.ndarray

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities, (n_samples, n_classes), for finite values on the training scale."""
        points = standardise(values, self.centre, self.scale)[None]
        margins = np.empty((len(values), len(self.weights)))
        for latent, posterior in enumerate(
            zip(self.weights[:, None], self.explained, self.uncertain, strict=True)
        ):
            scales = Scales.of(self.length_scale[latent], self.signal_sd[latent])
            margins[:, latent] = latent_margins(points, self.points[None], scales, *posterior)[0]
        return class_probabilities(margins)


def held_out_probabilities(
    values: Array,
    labels: np.ndarray,
    n_classes: int,
    *,
    length_scale: float | None = None,
    signal_sd: float | None = None,
    batches: np.ndarray | None = None,
) -> Array:
    """Fit each problem to its training samples, and predict its others: problems × samples × classes.

    `values` is problems × samples × features, finite float64 on either device, where the result is too.
    `labels` is problems × samples on the host, with −1 for a held-out sample. Constant features are ignored.
    The training samples' own entries of the result mean nothing. `batches` are the samples', from 0.
    """
    _require_hyperparameters(length_scale, signal_sd)
    device = device_of(values)
    positives = np.array(contrast_classes(n_classes))
    margins = device.xp.zeros((*labels.shape, len(positives)))
    sizes = np.count_nonzero(labels >= 0, axis=1)
    training_first = np.argsort(labels < 0, axis=1, kind="stable")
    with _one_pool_of_threads(device):
        for problems, latents in _batches(sizes, len(positives), values.shape, device):
            training = training_first[problems, : sizes[problems].max()]
            signs = _signs(labels[problems[:, None], training], positives[latents])
            rows = device.put(problems[:, None])
            held_out = device.put(training_first[problems, sizes[problems].min() :])
            margins[rows, held_out, device.put(latents[:, None])] = fit_and_predict(
                values[rows, device.put(training)],
                signs,
                values[rows, held_out],
                length_scale,
                signal_sd,
                None if batches is None else batches[training],
            )
    return class_probabilities(margins)


def fit_gp(
    values: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    device: Device,
    *,
    length_scale: float | None = None,
    signal_sd: float | None = None,
    batches: np.ndarray | None = None,
) -> GaussianProcess | SparseGaussianProcess:
    """The classifier of one training set: finite values, samples × features, and labels from 0, on the host."""
    _require_hyperparameters(length_scale, signal_sd)
    values = np.asarray(values, dtype=np.float64)[None]
    centre, scale = standardisation(values, np.ones((1, len(labels), 1), dtype=bool))
    points = standardise(values, centre, scale)
    positives = np.array(contrast_classes(n_classes))
    parts = []
    with _one_pool_of_threads(device):
        for _, latents in _batches(np.array([len(labels)]), len(positives), values.shape, device):
            signs = _signs(labels[None], positives[latents])
            copies = device.put(points).repeat(len(latents), axis=0)
            own_batches = None if batches is None else np.broadcast_to(batches, signs.shape)
            parts.append(_fields(fit_latents(copies, signs, length_scale, signal_sd, own_batches)))
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # The latent functions share their points.
    fields["points"] = fields["points"][0].copy()
    model = GaussianProcess if len(labels) <= MAX_EXACT_SAMPLES else SparseGaussianProcess
    return model(centre=centre[0, 0], scale=scale[0, 0], **fields)


def _fields(fit: LatentFit) -> dict[str, np.ndarray]:
    """What a model keeps of a batch of its latent functions."""
    problems, state, basis = fit
    scales, sites, _ = problems.match(state)
    posterior = problems.kernel.posterior(scales, sites)
    length_scale, signal_sd = problems.hyperparameters(state).T
    fields = {
        "points": basis[:1],
        "weights": posterior.weights[:, 0],
        "length_scale": length_scale,
        "signal_sd": signal_sd,
        "log_marginal_likelihood": problems.log_marginal_likelihood(state),
    }
    if posterior.uncertain is None:
        fields["site_precisions"] = 1 / sites.noise[:, 0]
    else:
        fields["explained"] = posterior.explained
        fields["uncertain"] = posterior.uncertain
    return {name: to_host(array) for name, array in fields.items()}


def bytes_per_problem(n_training: int, n_classes: int) -> int:
    """The least that a problem needs beside its values, since its latent functions can be fitted in turn."""
    n_basis = n_training if n_training <= MAX_EXACT_SAMPLES else N_INDUCING
    # For each sample: a row of up to eight matrices, the history of its cavity, and its probabilities.
    return 8 * n_training * (8 * n_basis + 64 + 4 * n_classes)


def _batches(
    sizes: np.ndarray, n_latent: int, shape: tuple[int, ...], device: Device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each batch's problems and latent functions, in pairs. A batch's problems are all fitted the same way."""
    _, n_samples, n_features = shape
    most = BATCH_BYTES[device.name]
    room = min(most, budget().device // 2) if device.is_cuda else allowance(most)
    kinds = np.searchsorted([MAX_COLD_SAMPLES, MAX_EXACT_SAMPLES], sizes)
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        problems = np.repeat(members, n_latent)
        latents = np.tile(np.arange(n_latent), len(members))
        each = bytes_per_problem(sizes[members].max(), 2) + 4 * 8 * n_samples * n_features
        n_batches = math.ceil(len(problems) / max(1, room // each))
        yield from zip(np.array_split(problems, n_batches), np.array_split(latents, n_batches), strict=True)


def _signs(labels: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """+1 for each row's positive class, −1 for the others, and 0 where a sample is held out."""
    return np.where(labels >= 0, np.where(labels == positives[:, None], 1, -1), 0)


def _one_pool_of_threads(device: Device) -> AbstractContextManager[object]:
    return nullcontext() if device.is_cuda else lapack_has_the_cores()


def _require_hyperparameters(length_scale: object, signal_sd: object) -> None:
    _require_within("length_scale", length_scale, LENGTH_SCALE_RANGE)
    _require_within("signal_sd", signal_sd, SIGNAL_SD_RANGE)


def _require_within(name: str, value: object, limits: tuple[float, float]) -> None:
    if value is not None and not (isinstance(value, Real) and limits[0] <= float(value) <= limits[1]):
        raise InputError(
            f"{name} must be a number from {limits[0]:g} to {limits[1]:g}, or None to fit it, not {value!r}."
        )
