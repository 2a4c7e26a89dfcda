"""Finding the samples that are libraries of one individual, from their profiles.

No label helps to find them. The labels only veto a set that is a whole class, which is alike for that reason.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import cleaned, codes_of
from omicsgpu.data.matrix import spans, take_features

SAMPLE_IDS = "sample IDs"
PROFILES = "similar profiles"

TWIN_SHARE = 0.4
"""Samples within this share of the distance to any other are taken for one individual."""
FEWEST_FEATURES = 50
"""With fewer, some samples are close by chance."""

_SAMPLED_VALUES = 1_000_000
_LEAST_SAMPLED = 1000
_PRIOR_COUNT = 8
_CLIPPED_QUANTILE = 0.99
_LARGEST_NEAR_SET = 16
_SMALL_SET = 8
"""A larger set must be at most an eighth of the cohort, or it could be a subtype."""
_MOST_DETRENDED = 2000
_COMMON_TWINS = ((0.6, 0.2), (0.8, 0.4), (0.87, 0.6))
"""A share of the distance, and a share of the samples that are so close, which only replicates reach."""
_COMMON_TWIN_SHARE = 0.95
"""What replaces `TWIN_SHARE` in a cohort where replicates are that common."""

_FEWEST_GROUPS = 4
_LARGEST_MEAN_SIZE = 6
_LARGEST_SIZE = 12
_MOST_TESTED = 200
_MOST_TRENDS = 5
_NEAR_SHARE = 0.12
"""A column's replicates may rank this far down each other's neighbours. A stem, being a guess, gets no such slack."""
_LEVEL = 1e-3
_MOST_WORDS = 8
_FEWEST_VALUES = 10
_DENSE_SHARE = 0.25


def merged(groups: np.ndarray, sets: list[np.ndarray]) -> np.ndarray:
    """The groups, with those of each set's samples made one.

    >>> merged(np.array([0, 1, 1, 2]), [np.array([0, 2])]).tolist()
    [0, 0, 0, 1]
    """
    for members in sets:
        groups = np.where(np.isin(groups, groups[members]), groups[members[0]], groups)
    return codes_of(groups.tolist())


def shared_sets(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each code that occurs more than once."""
    return [np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1)]


def _stems(sample_ids: np.ndarray) -> Iterator[list[str]]:
    """The IDs without some of their words and numbers: without the last few, the first few, or any one."""
    words = [re.findall(r"\d+|[^\W\d_]+", name) for name in sample_ids]
    for cut in range(1, min(max(map(len, words)), _MOST_WORDS)):
        yield [" ".join(own[:cut]) for own in words]
        yield [" ".join(own[:-cut]) for own in words]
        yield [" ".join(own[cut:]) for own in words]
        yield [" ".join(own[:cut] + own[cut + 1 :]) for own in words]


def _has_small_groups(codes: np.ndarray) -> bool:
    sizes = np.bincount(codes)
    return (
        len(sizes) >= _FEWEST_GROUPS
        and 1 < sizes.max() <= _LARGEST_SIZE
        and sizes.mean() <= _LARGEST_MEAN_SIZE
    )


def _are_near(directions: np.ndarray, sets: list[np.ndarray], groups: np.ndarray, slack: float) -> bool:
    """Whether the members of these sets are among each other's nearest samples, far beyond chance.

    Samples that are in one of `groups` already are no evidence.
    """
    evidence = 0.0
    n_comparisons = 0
    ends = np.cumsum([len(members) for members in sets])
    of_sets = np.split(directions[np.concatenate(sets)] @ directions.T, ends[:-1])
    for members, cosines in zip(sets, of_sets, strict=True):
        apart = groups[members, None] != groups
        cosines[~apart] = -np.inf
        ranks = (cosines[:, None, :] >= cosines[:, members, None]).sum(axis=2)
        n_joins = len(np.unique(groups[members])) - 1
        evidence -= n_joins * np.log(ranks / apart.sum(axis=1, keepdims=True))[apart[:, members]].mean()
        n_comparisons += n_joins
    typical_rank = np.exp(-evidence / n_comparisons) * len(groups)
    if typical_rank > max(ends[-1] / len(sets), slack * len(groups)):
        return False

    from scipy.special import gammaincc

    # By chance a rank is uniform, so this is Fisher's way to combine p-values.
    return gammaincc(n_comparisons, evidence) < _LEVEL


def _sampled_rows(cohort: Cohort) -> np.ndarray:
    """Some features × samples, taken evenly in the order of the features' IDs."""
    n_features = min(cohort.n_features, max(_SAMPLED_VALUES // cohort.n_samples, _LEAST_SAMPLED))
    places = np.linspace(0, cohort.n_features - 1, n_features).astype(int)
    features = np.argsort(cohort.feature_ids, kind="stable")[places]
    return take_features(cohort.values, np.sort(features))[np.argsort(np.argsort(features))]


def distinctive_samples(layer: Cohort) -> np.ndarray:
    """Which samples have a profile in this layer that no unrelated sample would match.

    A few mutations or copy numbers are no such profile, and nor is one that was filled in for many samples.
    Genotypes are: they take few values, but much of each profile is not the usual one.
    """
    rows = _sampled_rows(layer)
    n_values = 1 + np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0)
    n_unusual = np.count_nonzero(rows != np.quantile(rows, 0.5, axis=1, method="lower")[:, None], axis=0)
    is_varied = (n_values >= _FEWEST_VALUES) | (n_unusual >= max(FEWEST_FEATURES, _DENSE_SHARE * len(rows)))
    kinds = codes_of(map(np.ndarray.tobytes, rows.T))
    return is_varied & (np.bincount(kinds)[kinds] <= _LARGEST_SIZE)


@dataclass(frozen=True, eq=False)
class _Profiles:
    """`values` are samples × some features: log values, centred both ways."""

    values: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort, batches: np.ndarray | None) -> "_Profiles":
        """A batch is alike too, so each is centred."""
        values = _sampled_rows(cohort).T.astype(np.float64)
        n_features = values.shape[1]
        if cohort.scale == "counts":
            values *= (np.median(cohort.library_size) / np.maximum(cohort.library_size, 1e-9))[:, None]
        if cohort.scale != "log":
            values = np.log2(values + (_PRIOR_COUNT if cohort.scale == "counts" else 1))
        values -= values.mean(axis=0)
        values -= np.median(values[:, :: max(1, n_features // 500)], axis=1, keepdims=True)
        # With the mean, one wild sample would make the rest of its batch alike.
        for members in [] if batches is None else shared_sets(batches):
            values[members] -= np.median(values[members], axis=0)
        values -= values.mean(axis=0)
        # Samples that share one wild value are not alike for that.
        limit = np.quantile(np.abs(values.ravel()[::7]), _CLIPPED_QUANTILE) or 1.0
        return cls((values / limit).clip(-1, 1).astype(np.float32))

    @cached_property
    def _directions(self) -> list[np.ndarray]:
        """The profiles as unit vectors; and again without the main trends, such as tissue, which hide a patient."""
        n_trends = min(_MOST_TRENDS, len(self.values) // 10, self.values.shape[1] // 10)
        trends = np.random.default_rng(0).standard_normal((len(self.values), n_trends), np.float32)
        for _ in range(4):
            trends = np.linalg.qr(self.values @ (self.values.T @ trends))[0]
        both = (self.values, self.values - trends @ (trends.T @ self.values))
        return [own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-30) for own in both]

    def are_alike(self, sets: list[np.ndarray], groups: np.ndarray, slack: float) -> bool:
        return bool(sets) and any(
            _are_near(own, sets[:_MOST_TESTED], groups, slack) for own in self._directions
        )

    def near_duplicates(self, labels: np.ndarray) -> list[np.ndarray]:
        """In the profiles as they are, and without their trends, which may be runs that nobody named."""
        if self.values.shape[1] < FEWEST_FEATURES:
            return []
        views = [self.values, self._directions[1]] if len(labels) <= _MOST_DETRENDED else [self.values]
        return [members for view in views for members in _near_sets(view, labels)]


def _neighbours(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples × `count`: each sample itself and then its nearest, and the distances to them."""
    squares = (values**2).sum(axis=1)
    nearest = np.empty((len(squares), count), int)
    distances = np.empty(nearest.shape)
    for span in spans((len(squares), len(squares))):
        block = squares[span, None] + squares - 2 * (values[span] @ values.T)
        np.fill_diagonal(block[:, span], -np.inf)
        found = np.argpartition(block, count - 1, axis=1)[:, :count]
        nearest[span] = np.take_along_axis(found, np.take_along_axis(block, found, 1).argsort(axis=1), 1)
        distances[span] = np.take_along_axis(block, nearest[span], 1)
    return nearest, np.sqrt(np.maximum(distances, 0))


def _near_sets(values: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Small sets whose members are all much nearer to each other than to any other sample."""
    n_samples = len(labels)
    largest = max(
        min(_SMALL_SET, n_samples // _FEWEST_GROUPS), min(_LARGEST_NEAR_SET, n_samples // _SMALL_SET)
    )
    if largest < 2:
        return []
    nearest, distances = _neighbours(values, largest + 1)
    shares = np.ones(n_samples)
    sizes = np.ones(n_samples, int)
    for size in range(2, largest + 1):
        sets = np.sort(nearest[:, :size], axis=1)
        mutual = np.flatnonzero((sets[sets] == sets[:, None]).all(axis=(1, 2)))
        sets = sets[mutual]
        share = distances[sets, size - 1].max(axis=1) / np.maximum(distances[sets, size].min(axis=1), 1e-30)
        better = (share < shares[mutual]) & ~_holds_a_class(sets, labels)
        shares[mutual[better]] = share[better]
        sizes[mutual[better]] = size
    are_common = any(np.mean(shares < share) >= least for share, least in _COMMON_TWINS)
    found = np.flatnonzero(shares < (_COMMON_TWIN_SHARE if are_common else TWIN_SHARE))
    distinct = {tuple(sorted(nearest[sample, : sizes[sample]])) for sample in found}
    return [np.array(members) for members in sorted(distinct)]


def _holds_a_class(sets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row of samples, whether some class has no others."""
    own = labels[sets]
    return ((own[:, :, None] == own[:, None, :]).sum(axis=2) == np.bincount(labels)[own]).any(axis=1)


def find_replicates(
    cohort: Cohort,
    labels: np.ndarray,
    groups: np.ndarray,
    batches: np.ndarray | None,
    columns: Mapping[str, np.ndarray],
    *,
    has_patients: bool,
    is_distinctive: np.ndarray,
) -> tuple[np.ndarray, dict[str, list[np.ndarray]]]:
    """The groups with replicates joined, and the sets that each of `columns`, `SAMPLE_IDS` or `PROFILES` joined.

    Where the patients are known, what else the IDs share is a site or a plate. Only samples that are
    distinctive are joined for their profiles alone.
    """
    profiles = _Profiles.of(cohort, batches)
    guesses = [(name, codes_of(cleaned(columns[name]))) for name in sorted(columns)]
    if not has_patients:
        guesses += [(SAMPLE_IDS, codes_of(stems)) for stems in _stems(cohort.sample_ids)]
    distinct = {
        codes.tobytes(): (name, codes) for name, codes in reversed(guesses) if _has_small_groups(codes)
    }
    found: dict[str, list[np.ndarray]] = {}

    def new(sets: list[np.ndarray]) -> list[np.ndarray]:
        return [own for own in sets if np.ptp(groups[own]) and not _holds_a_class(own[None], labels)[0]]

    # The finest come first, so that a cage does not take the credit for its mice.
    for name, codes in sorted(distinct.values(), key=lambda guess: -guess[1].max()):
        sets = new(shared_sets(codes))
        if profiles.are_alike(sets, groups, 0.0 if name == SAMPLE_IDS else _NEAR_SHARE):
            found.setdefault(name, []).extend(sets)
            groups = merged(groups, sets)
    twins = profiles.near_duplicates(labels)
    if batches is not None:
        # Centring a small batch adds its other samples' noise, which can hide a twin in another batch.
        twins += [own for own in _Profiles.of(cohort, None).near_duplicates(labels) if np.ptp(batches[own])]
    for members in twins:
        if is_distinctive[members].all() and new([members]):
            found.setdefault(PROFILES, []).append(members)
            groups = merged(groups, [members])
    return groups, found
