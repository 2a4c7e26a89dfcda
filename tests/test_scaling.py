"""Fitted normalisations and ranks against their definitions, by every path, and the transposer under them."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gmean, rankdata

from omicsgpu.data import turning
from omicsgpu.device.arrays import CUDA, Device, to_host
from omicsgpu.device.memory import Budget, within
from omicsgpu.engine import profiles
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError
from omicsgpu.transforms import ranks, scaling
from omicsgpu.transforms.scaling import FITTED, fit_scalings
from tests import cohorts
from tests.gpu.scaling_checks import check_select, check_tmm, plain_tmm, tied_counts, treat_as_large


@pytest.fixture(params=["small", "large", pytest.param("cuda", marks=pytest.mark.kernel)])
def engine(request, monkeypatch):
    """The CPU as it treats small work and large work, then the GPU."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
        return Engine(CUDA)
    if request.param == "large":
        treat_as_large(monkeypatch)
    return Engine()


def source_of(counts):
    return Source(counts.T.copy(), "counts", counts.sum(axis=1, dtype=float))


def folds(n_samples, n_folds=3):
    return np.arange(n_samples) % n_folds != np.arange(n_folds)[:, None]


def factors_of(name, counts, engine, train):
    return np.array([factors for _, factors in fit_scalings(name, source_of(counts), engine, train)])


def plain_factors(name, counts, train):
    sizes = counts.sum(axis=1)
    quartiles = np.quantile(counts[:, counts[train].any(axis=0)], 0.75, axis=1) / sizes
    if name == "tmm":
        misfits = np.abs(quartiles[train] - quartiles[train].mean())
        if np.median(quartiles[train]) == 0:
            misfits = -np.sqrt(counts[train]).sum(axis=1)
        factors = np.array([plain_tmm(own, counts[train][misfits.argmin()]) for own in counts])
    elif name == "upper-quartile":
        factors = quartiles
    else:
        with np.errstate(divide="ignore"):
            logs = np.log(counts[:, counts[train].all(axis=0)], dtype=float)
        factors = np.exp(np.median(logs - logs[train].mean(axis=0), axis=1)) / sizes
    return factors / gmean(factors[train])


SMALL_COUNTS = array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=40).flatmap(
    lambda shape: arrays(np.uint32, (3, shape[1]), elements=st.integers(0, 6), fill=st.nothing())
)


@given(counts=SMALL_COUNTS, scale=st.sampled_from([1, 0.1, 1e-30, 3**17]))
def test_tmm_of_any_small_counts(engine, counts, scale):
    counts = counts * scale
    counts[:, 0] += ~counts.any(axis=1)
    check_tmm(engine.device, counts, counts[1:])


@pytest.mark.parametrize("level", [-1, 1, 5])
def test_tmm_breaks_ties_as_its_definition_does(engine, level):
    counts = tied_counts(8, 3000, level)
    check_tmm(engine.device, counts, counts[:3])


@given(counts=SMALL_COUNTS, scale=st.sampled_from([1.0, 1e-100, 1e100]), trim=st.sampled_from([0, 0.3, 0.5]))
def test_order_statistics_of_any_counts(engine, counts, scale, trim):
    places = np.array([[0, counts.shape[1] // 2, counts.shape[1] - 1]])
    check_select(engine.device, counts[1:] * scale, counts[:1] / 7, places, trim)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("name", FITTED)
def test_each_problems_factors_follow_the_definition(engine, name, whole):
    counts, train = tied_counts(12, 400, level=2), folds(12)
    counts[:, :40] *= np.arange(12)[:, None] == np.arange(40) % 5
    counts = counts if whole else counts * np.random.default_rng(0).choice([1, 0.37], counts.shape)
    fitted = list(fit_scalings(name, source_of(counts), engine, train))
    for (_, factors), own in zip(fitted, train, strict=True):
        assert_allclose(factors, plain_factors(name, counts, own), rtol=1e-12)
    frozen, factors = fitted[0]
    assert_allclose(frozen.factors(source_of(counts[3:4]), engine), factors[3:4], rtol=1e-12)


def test_where_quartiles_are_zero_the_deepest_sample_is_the_reference(engine):
    counts, train = tied_counts(12, 400, level=2) * (tied_counts(12, 400, seed=1) == 1), folds(12)
    counts[np.arange(400) % 12, np.arange(400)] += 1
    assert not np.quantile(counts, 0.75, axis=1).any()
    expected = [plain_factors("tmm", counts, own) for own in train]
    assert_allclose(factors_of("tmm", counts, engine, train), expected, rtol=1e-12)


def test_of_two_samples_the_deeper_is_the_reference():
    counts = tied_counts(2, 100) * [[1], [5]]
    for pair in (counts, counts[::-1]):
        [chosen] = scaling.uncentred_scalings("tmm", source_of(pair), Engine(), np.ones((1, 2), bool))
        assert_array_equal(chosen.reference, counts[1])


@pytest.mark.parametrize("name", FITTED)
def test_held_out_samples_change_nothing_that_is_learned(name):
    counts, train = tied_counts(12, 400), folds(12)[:1]
    changed = np.where(train.T, counts, tied_counts(12, 400, level=4, seed=1))
    [(first, factors)] = fit_scalings(name, source_of(counts), Engine(), train)
    [(second, others)] = fit_scalings(name, source_of(changed), Engine(), train)
    assert_array_equal(first.reference, second.reference)
    assert_array_equal(factors[train[0]], others[train[0]])


@pytest.mark.parametrize("name", FITTED)
def test_factors_do_not_depend_on_blocks_batches_or_order(device, monkeypatch, name):
    counts, train = tied_counts(12, 400, level=2), folds(12, 6)
    expected = factors_of(name, counts, Engine(), train)
    cohorts.small_chunks(monkeypatch, 90)
    monkeypatch.setattr(profiles, "_BLOCK_VALUES", {"cpu": 2000, "cuda": 2000})
    monkeypatch.setattr(scaling, "_BATCH_REFERENCES", 2)
    assert_allclose(factors_of(name, counts[:, ::-1], Engine(Device(device)), train), expected, rtol=1e-12)
    # Too little to hold the matrix on either device.
    with within(Budget(60_000, given=True)):
        assert_allclose(factors_of(name, counts, Engine(Device(device)), train), expected, rtol=1e-12)


def test_thousands_of_problems_share_the_work_of_each_reference(monkeypatch):
    counts = tied_counts(12, 100)
    train = np.random.default_rng(0).permuted(np.tile(folds(12), (1000, 1)), axis=1)
    sizes, work = [], scaling._trimmed_means
    monkeypatch.setattr(
        scaling, "_trimmed_means", lambda some, rows: sizes.append(len(some)) or work(some, rows)
    )
    factors = factors_of("tmm", counts, Engine(), train)
    assert sum(sizes) <= 12
    assert_allclose(factors[-1], plain_factors("tmm", counts, train[-1]), rtol=1e-12)


def test_middle_log_ratios(engine):
    counts = np.array([[1, 2, 4, 8, 9], [0, 2, 4, 8, 9], [0, 0, 4, 8, 9], [0, 0, 0, 0, 9]])
    reference = np.array([0, 0, 0, 0, np.nan])
    scalings = [scaling.Scaling("median-ratio", reference), scaling.Scaling("poscounts", reference)]
    found = scaling.middle_log_ratios([*scalings, scalings[0]], source_of(counts), engine)
    with_zeros = [[2, 4], [2, 4], [4, 8], [np.nan, np.nan]]
    without = [[2, 4], [4, 4], [4, 8], [np.nan, np.nan]]
    assert_allclose(np.exp(found), [with_zeros, without, with_zeros], rtol=1e-14)
    with pytest.raises(InputError, match="no counts to scale by: 'row 3'"):
        scalings[0].factors(source_of(counts), engine)


@pytest.mark.parametrize("n_features", [1, 5, 102])
def test_upper_quartile_bounds(engine, n_features):
    counts = tied_counts(4, n_features, level=4)
    low, high, share = scaling.upper_quartile_bounds(source_of(counts), engine)
    assert_array_equal(low, np.quantile(counts, 0.75, axis=1, method="lower"))
    assert_allclose(low + share * (high - low), np.quantile(counts, 0.75, axis=1), rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.int64, np.float32])
@pytest.mark.parametrize(("offset", "n_features"), [(0, 3), (0, 2500), (-3, 300)])
def test_ranks_equal_scipys(device, monkeypatch, dtype, offset, n_features):
    monkeypatch.setattr(profiles, "_BLOCK_VALUES", {"cuda": 5000})
    monkeypatch.setattr(turning, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(turning, "_BAND_BYTES", 8000)
    values = (tied_counts(7, n_features, level=3) + offset).astype(dtype)
    values[2:4] = 1
    source = ranks.ranked(Source(values.T), Engine(Device(device)))
    expected = rankdata(values.astype(float), axis=1).T / n_features
    assert_array_equal(source.values[:], expected)
    assert_array_equal(to_host(source.nearest_values[:]), expected)
    assert len(source.on_device) == (device == "cuda")


class Counting:
    """A matrix that counts the rows that are read."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.n_read = values, values.shape, values.dtype, 0

    def __getitem__(self, rows):
        self.n_read += len(self.values[rows])
        return self.values[rows]


@given(
    n_rows=st.integers(1, 600),
    n_columns=st.integers(1, 30),
    memory=st.integers(1000, 200_000),
    data=st.data(),
)
def test_turning_reads_the_matrix_once_under_any_budget(n_rows, n_columns, memory, data):
    rng = np.random.default_rng(memory)
    values = rng.integers(0, 1 << 16, (n_rows, n_columns))
    odd = rng.random(values.shape) < data.draw(st.sampled_from([0, 0.002, 0.5]))
    matrix = Counting(np.where(odd, rng.choice([-1, 1 << 16, 1 << 40], values.shape), values))
    with within(Budget(memory, given=True)):
        turned = turning.turned(matrix)
    rows = slice(data.draw(st.integers(0, n_columns)), data.draw(st.integers(0, n_columns + 2)))
    assert_array_equal(turned[rows], matrix.values.T[rows])
    assert_array_equal(turned[:], matrix.values.T)
    assert matrix.n_read == n_rows


def test_one_new_sample_needs_no_compiler():
    program = """
import sys, numpy as np
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.transforms.ranks import ranked
from omicsgpu.transforms.scaling import FITTED, Scaling
counts = np.random.default_rng(0).poisson(9, (240_000, 1))
source = Source(counts, "counts", counts.sum(axis=0))
ranked(source, Engine())
for kind in FITTED:
    Scaling(kind, np.ones(240_000), 240_000.0).factors(source, Engine())
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
