"""What jobs ask of the GPU, counted on its stand-in; and when `auto` asks anything of it."""

import subprocess
import sys

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.device import card, choice
from omicsgpu.device.arrays import CUDA, cuda_problem, to_host
from omicsgpu.device.blas import column_products
from omicsgpu.device.choice import Work, choose_device
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.spec import Cost
from omicsgpu.options import DEFAULT_METHODS
from tests import cohorts
from tests.gpu import fake_cuda
from tests.gpu.usage import clear_caches, device_usage, stand_in_installed


def usage_of(cohort, **options):
    with stand_in_installed(emulate_kernels=False), device_usage() as usage:
        og.evaluate(cohort, device="cuda", **options)
    return usage


@pytest.mark.usefixtures("stand_in")
class TestCounts:
    def test_the_default_methods(self):
        cohort = og.simulate(n_samples=64, n_features=300)
        usual, longer = usage_of(cohort), usage_of(cohort, repeats=30)
        assert usual.calls <= 6000
        assert usual.synchronisations <= 300
        for count in ("calls", "launches", "synchronisations", "allocations"):
            assert getattr(longer, count) <= 1.5 * getattr(usual, count)

    @pytest.mark.parametrize(
        ("outcome", "covariates", "most_calls"),
        [("value", None, 800), ("survival", None, 1500), ("survival", "age,sex", 1500)],
    )
    def test_other_outcomes(self, outcome, covariates, most_calls):
        cohort = og.simulate(n_samples=64, n_features=300, outcome=outcome)
        usual = usage_of(cohort, covariates=covariates, repeats=1)
        longer = usage_of(cohort, covariates=covariates, repeats=4)
        assert usual.calls <= most_calls
        assert usual.synchronisations <= 50
        for count in ("calls", "launches", "synchronisations", "allocations"):
            assert getattr(longer, count) <= 1.5 * getattr(usual, count)

    def test_permutations_are_more_rows_of_the_same_calls(self):
        cohort = og.simulate(n_samples=64, n_features=300)
        few, many = (usage_of(cohort, methods="svm", repeats=1, permutations=n) for n in (10, 300))
        assert many.calls <= 1.5 * few.calls

    def test_the_matrix_goes_up_once_and_no_gram_matrix_comes_down(self):
        cohort = og.simulate(n_samples=200, n_features=3000)
        usage = usage_of(cohort, methods=["svm", "auto"], repeats=1)
        assert usage.bytes_up < 1.5 * 200 * 3000 * cohort.values.dtype.itemsize
        assert usage.bytes_down < 8 * 200**2 / 2

    def test_batches_keep_within_the_cards_memory(self, monkeypatch):
        cohort = og.simulate(n_samples=100, n_features=300)
        roomy = usage_of(cohort, repeats=4)
        monkeypatch.setattr(fake_cuda.runtime, "free", roomy.peak_bytes // 3)
        with stand_in_installed(emulate_kernels=False):
            tight = og.evaluate(cohort, repeats=4, device="cuda")
        cohorts.assert_same_predictions(
            tight.predictions, og.evaluate(cohort, repeats=4, device="cpu").predictions
        )


def default_work(n_samples, n_features, n_folds=25):
    return Cost.total(CATALOGUE[name].cost for name in DEFAULT_METHODS).work(n_samples, n_features, n_folds)


@pytest.mark.usefixtures("stand_in")
class TestAuto:
    @pytest.fixture(autouse=True)
    def machine(self, monkeypatch):
        monkeypatch.setattr(choice, "core_count", lambda: 8)
        monkeypatch.setattr(choice, "kernels_are_cached", lambda: True)
        monkeypatch.setattr(fake_cuda.runtime, "float64_ratio", 2)
        monkeypatch.setattr(fake_cuda.runtime, "n_multiprocessors", 132)

    def test_a_large_job_gets_the_gpu_and_a_small_one_does_not_start_it(self):
        assert "faster" in choose_device("auto", default_work(58, 714)).fallback
        assert not card.cuda_has_started()
        assert choose_device("auto", default_work(875, 239_886)) == CUDA

    def test_a_card_that_is_slow_in_float64_gets_no_large_products(self, monkeypatch):
        work = Work(10**8, operations=1e13)
        assert choose_device("auto", work) == CUDA
        monkeypatch.setattr(fake_cuda.runtime, "float64_ratio", 64)
        monkeypatch.setattr(fake_cuda.runtime, "n_multiprocessors", 30)
        clear_caches()
        assert not choose_device("auto", work).is_cuda

    def test_the_time_to_compile_counts(self, monkeypatch):
        monkeypatch.setattr(choice, "kernels_are_cached", lambda: False)
        assert not choose_device("auto", default_work(875, 239_886)).is_cuda
        assert choose_device("auto", default_work(875, 239_886, 2500)) == CUDA

    def test_a_pascal_card_is_refused_by_name(self, monkeypatch):
        monkeypatch.setattr(fake_cuda.runtime, "compute_capability", "60")
        assert "compute capability 6.0" in cuda_problem()
        assert not choose_device("auto", default_work(875, 239_886)).is_cuda
        with pytest.raises(og.DeviceError, match=r"compute capability 6\.0"):
            choose_device("cuda")


@pytest.mark.parametrize("float64_ratio", [2, 64])
@pytest.mark.parametrize("order", "CF")
def test_the_gram_product_on_either_kind_of_card(cuda, monkeypatch, float64_ratio, order):
    monkeypatch.setattr("omicsgpu.device.blas.card", lambda: card.Card(100, float64_ratio))
    values = np.asarray(np.random.default_rng(0).normal(size=(30, 7)), order=order)
    np.testing.assert_allclose(to_host(column_products(CUDA.put(values))), values.T @ values, atol=1e-12)


@pytest.mark.slow
def test_small_jobs_never_import_cupy():
    code = """
import sys, omicsgpu as og
cohort = og.simulate(n_samples=58, n_features=714)
og.evaluate(cohort), og.markers(cohort), og.train(cohort).predict(cohort), og.LinearSVM().fit([[0], [1]], [0, 1])
sys.exit("cupy" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
