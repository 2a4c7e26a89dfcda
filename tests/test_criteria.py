import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from omicsgpu.device import jit
from omicsgpu.device.arrays import CPU, Device, to_host
from omicsgpu.device.kernels import kernel_source
from omicsgpu.messages import InputError
from omicsgpu.primitives import criteria_cuda
from omicsgpu.primitives.criteria import CRITERIA, Contrasts, criteria, gra_grade
from tests.gpu.criteria_checks import (
    check_count_filter,
    check_criteria,
    check_grades,
    mixed_features,
    random_contrasts,
    scored,
)

# The CPU walks a few contrasts one at a time and many together; the GPU shares a contrast among fewer threads.
FEW_AND_MANY = pytest.mark.parametrize("n_contrasts", [2, 11])


@pytest.fixture
def on(device):
    return Device(device)


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def grades_of(device, scores):
    arrays = (scores, scores.min(axis=1), scores.max(axis=1))
    return to_host(gra_grade(*map(device.put, arrays)))


def test_the_reference_values_on_the_cervical_cohort(on, shared):
    values = read(shared / "reference" / "voom_plain_E.tsv.gz")
    expected = read(shared / "reference" / "criteria_by_formula.tsv.gz")
    scores = scored(on, values.to_numpy(), [1 + values.columns.str.startswith("T")])
    columns = ["ttest", "entropy", "bhattacharyya_textbook", "wilcoxon_textbook", "roc"]
    assert [column.split("_")[0] for column in columns] == list(CRITERIA)
    np.testing.assert_allclose(scores[:, :, 0].T, expected[columns], rtol=1e-9)
    np.testing.assert_allclose(grades_of(on, scores)[:, 0], expected["gra_textbook"], rtol=1e-9)


@FEW_AND_MANY
def test_scipys_tests_on_counts_full_of_ties_and_zeros(on, n_contrasts):
    # More features than one piece of the CPU body, and not a whole number of pieces.
    values = np.log2(1 + np.random.default_rng(0).poisson(np.geomspace(0.5, 50, 70)[:, None], (70, 90)))
    membership = random_contrasts(n_contrasts, 90)
    ttest, _, _, wilcoxon, roc = scored(on, values, membership)
    for contrast, codes in enumerate(membership):
        own, rest = values[:, codes == 2], values[:, codes == 1]
        u, p = stats.mannwhitneyu(own, rest, axis=1, use_continuity=False, method="asymptotic")
        t = stats.ttest_ind(own, rest, axis=1, equal_var=False).statistic
        np.testing.assert_allclose(ttest[:, contrast], abs(t), rtol=1e-12, atol=1e-13)
        np.testing.assert_allclose(2 * stats.norm.sf(wilcoxon[:, contrast]), p, rtol=1e-13)
        np.testing.assert_allclose(
            roc[:, contrast], abs(u / (own.shape[1] * rest.shape[1]) - 0.5), atol=1e-15
        )


@given(data=st.data(), n_samples=st.integers(1, 70), n_contrasts=st.integers(1, 12))
def test_any_ties_under_any_masks(on, data, n_samples, n_contrasts):
    levels = st.sampled_from([0.0, -0.0, 0.1, 1.0, 1 + 1e-11, 1 - 1e-11, -3.0, 7.0])
    values = data.draw(arrays(np.float64, (2, n_samples), elements=levels))
    membership = data.draw(
        arrays(np.int8, (n_contrasts, n_samples), elements=st.integers(0, 2), fill=st.nothing())
    )
    check_criteria(on, values, membership)


@pytest.mark.parametrize("n_samples", [2, 63, 64, 65, 256, 257, 1023, 1024, 1025, 3100])
def test_sizes_around_those_of_the_tiles(on, n_samples):
    check_criteria(on, mixed_features(n_samples), random_contrasts(2, n_samples))


@pytest.mark.slow
@pytest.mark.parametrize(("n_samples", "n_contrasts"), [(46_340, 9), (70_001, 1), (70_001, 9)])
def test_counters_do_not_overflow(on, n_samples, n_contrasts):
    membership = np.full((n_contrasts, n_samples), 2)
    membership[:, :50] = 1
    values = np.random.default_rng(0).permutation(n_samples)[None].astype(float)
    if n_samples > 65_535:
        values[values > 3000] = 4000
    scores = scored(on, values, membership, signed=True)
    expected = check_criteria(CPU, values, membership[:1])
    np.testing.assert_allclose(scores, np.broadcast_to(expected, scores.shape), rtol=1e-9)


@FEW_AND_MANY
def test_values_that_differ_only_in_their_last_bits(on, n_contrasts):
    rng = np.random.default_rng(0)
    steps = np.stack([rng.permutation(300), rng.integers(0, 40, 300), np.arange(300)[::-1]])
    crowded = 1 + steps * 2.0**-52
    crowded[:, 0] = -1e3
    pairs = steps // 2 + steps % 2 * 1e-12
    values, membership = np.concatenate([crowded, pairs, steps * 5e-324]), random_contrasts(n_contrasts, 300)
    as_ranks = check_criteria(CPU, stats.rankdata(values, axis=1), membership)
    np.testing.assert_allclose(scored(on, values, membership, signed=True)[3:], as_ranks[3:], rtol=1e-14)


@pytest.mark.parametrize(("n_samples", "n_contrasts"), [(40, 11), (875, 1)])
def test_moments_are_stable(on, n_samples, n_contrasts):
    noise = np.random.default_rng(0).normal(size=n_samples)
    is_class = np.arange(n_samples) % 3 == 0
    values = [
        1e8 + noise,
        1e8 + 1e-4 * noise,
        is_class + 1e-10 * noise,
        np.where(is_class, 5 + 1e-9 * noise, noise),
        np.where(np.arange(n_samples) < 2, 1e7 / 3, 0.1 + 1e-3 * noise),
        1e100 * noise,
        1e-100 * noise,
    ]
    check_criteria(on, np.array(values), (1 + is_class) * (random_contrasts(n_contrasts, n_samples) > 0))


@FEW_AND_MANY
def test_held_out_values_change_no_bit(on, n_contrasts):
    values, membership = mixed_features(150), random_contrasts(n_contrasts, 150)
    membership[:, ::7] = 0
    expected = scored(on, values, membership)
    for wild in ([1e300, -1e300], [1e12], [np.inf, -np.inf, 0], [np.nan, -np.nan, np.inf, 1]):
        values[:, ::7] = np.resize(wild, 22)
        np.testing.assert_array_equal(scored(on, values, membership), expected)


@FEW_AND_MANY
def test_a_feature_that_is_constant_over_a_contrast_scores_zero(on, n_contrasts):
    values = np.repeat([[0.0], [0.1], [-1e8 / 3], [1e-170]], 200, axis=1)
    values[0, ::2] = -0.0
    membership = random_contrasts(n_contrasts, 200)
    values[1:, :5], membership[:, :5] = 9.0, 0
    scores = scored(on, values, membership, signed=True)
    assert not scores.any() and not np.signbit(scores).any()


def test_a_side_with_one_sample_or_none(on):
    membership = np.array(
        [[2, 1, 1, 1], [2, 1, 0, 0], [1, 1, 0, 1], [2, 2, 2, 2], [0, 0, 0, 0], [0, 2, 0, 0]]
    )
    scores = check_criteria(on, np.array([[5.0, 1.0, 2.0, 4.0]]), membership)
    assert (scores[:, :, :2] > 0).all() and not scores[:, :, 2:].any()


def test_rounding_is_not_variance(on):
    codes = np.repeat([1, 2], 10)
    jitter = np.arange(20) % 3 * 2.0**-52
    other = np.random.default_rng(0).normal(size=20)
    clean = np.array([np.where(codes == 2, 3.0, other), np.where(codes == 2, 0.0, other), np.full(20, 3.0)])
    expected = check_criteria(on, clean, codes[None])
    np.testing.assert_allclose(scored(on, clean + 2 * jitter, [codes])[:3], expected[:3], rtol=1e-12)


def test_the_floor_ranks_a_separator_first_and_a_stray_value_low(on):
    codes = np.repeat([1, 2], 30)
    values = np.random.default_rng(0).normal(size=(40, 60))
    values[:10] += 2.0 * (codes == 2)
    values[-3], values[-2], values[-1] = codes, np.arange(60) == 0, 4.0
    scores = check_criteria(on, values, codes[None])
    ranking = np.argsort(-grades_of(on, abs(scores))[:, 0])
    assert ranking[0] == 37 and set(ranking[1:11]) == set(range(10)) and ranking[-1] == 39
    assert (scores[:3, :10].max(axis=1) > scores[:3, 37] / 10).all()


@pytest.mark.parametrize("cohort", ["gse50760_colorectal", "gse183947_breast"])
def test_features_that_are_nearly_all_zero_stay_out_of_the_top_ten(shared, cohort):
    sheet = read(shared / "cohorts" / cohort / "samples.tsv")
    values = np.log2(1 + read(shared / "cohorts" / cohort / "matrix.tsv.gz")[sheet.index].to_numpy())
    labels = sheet.iloc[:, 0].to_numpy()
    membership = 1 + (labels == np.unique(labels)[:, None])
    top = np.argsort(-grades_of(CPU, scored(CPU, values, membership)), axis=0)[:10]
    assert (values > 0).sum(axis=1)[top].min() >= 15


def test_memory_order_dtype_and_chunk_change_no_bit(on):
    single = np.random.default_rng(0).normal(size=(70, 40)).astype(np.float32)
    contrasts = Contrasts(random_contrasts(3, 40))
    expected = to_host(criteria(on.put(single.astype(float)), contrasts))
    for values in (single, single.astype(float)):
        transposed = on.put(np.ascontiguousarray(values.T)).T
        for chunk in (slice(None), slice(3, 4), slice(5, 42), slice(None, None, -9), slice(0)):
            for array in (on.put(values), transposed):
                scores = to_host(criteria(array[chunk], contrasts))
                np.testing.assert_array_equal(scores, expected[:, chunk], strict=True)


def test_contrasts_are_shared_by_threads_and_pickled_without_device_arrays(on):
    values, membership = mixed_features(50), random_contrasts(11, 50)
    contrasts = Contrasts(membership)
    fresh = pickle.dumps(contrasts)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: to_host(criteria(on.put(values), contrasts)), range(8)))
    assert pickle.dumps(contrasts) == fresh
    results.append(to_host(criteria(on.put(values), pickle.loads(fresh))))
    expected = abs(check_criteria(on, values, membership))
    for scores in results:
        np.testing.assert_array_equal(scores, expected)


def test_grades_clip_weigh_and_ignore_a_flat_criterion(on):
    scores = np.random.default_rng(0).random((5, 50, 7))
    low, high = np.quantile(scores, [0.1, 0.8], axis=1)
    high[1], high[2, 3] = low[1], -1
    check_grades(on, scores, low, high)
    check_grades(on, scores[:, ::2], low, high, weights=(3, 0, 1, 0.5, 2), coefficient=2)
    check_grades(on, scores[:, :0], low, high)


@pytest.mark.parametrize(("n_problems", "n_samples"), [(1, 1), (1, 40), (9, 4), (40, 30)])
def test_the_count_filter_follows_its_definition(on, n_problems, n_samples):
    check_count_filter(on, n_problems, n_samples)


def test_bad_arguments_are_refused():
    scores, bounds = np.ones((5, 3, 2)), np.ones((5, 2))
    for call, message in [
        (lambda: Contrasts([1, 2]), "membership must"),
        (lambda: Contrasts([[1, 258]]), "membership must"),
        (lambda: Contrasts(np.ones((1, 0))), "membership must"),
        (lambda: criteria(np.ones((2, 3)), Contrasts([[1, 2]])), r"\(n_features, 2\), not \(2, 3\)"),
        (lambda: gra_grade(scores, bounds, bounds[:, :1]), "must have shape"),
        (lambda: gra_grade(scores[:4], bounds[:4], bounds[:4]), "must have shape"),
        (lambda: gra_grade(scores, bounds, bounds, weights=(1, 1)), "weights must"),
        (lambda: gra_grade(scores, bounds, bounds, weights=(0,) * 5), "weights must"),
        (lambda: gra_grade(scores, bounds, bounds, weights=(1, 1, 1, 1, -1)), "weights must"),
        (lambda: gra_grade(scores, bounds, bounds, weights=(1, 1, 1, 1, np.nan)), "weights must"),
        (lambda: gra_grade(scores, bounds, bounds, coefficient=0), "coefficient must"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_loops_compile_where_their_code_cannot_be_cached():
    without_a_file = eval("lambda x: x + 1")
    assert jit.compiled()(without_a_file)(1) == 2


@pytest.mark.kernel
def test_the_host_and_the_kernels_agree_on_the_block():
    constants = dict(re.findall(r"constexpr int (\w+) = (\d+);", kernel_source("blocks.cuh")))
    assert constants == {"WARP": str(criteria_cuda.WARP), "BLOCK": str(criteria_cuda.BLOCK)}
