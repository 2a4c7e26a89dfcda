import re
import tracemalloc

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.device import memory, threads, transfer
from tests import cohorts
from tests.gpu import fake_cuda


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return og.simulate(
        n_samples=150, n_features=30_000, fold_change=1.4, out=tmp_path_factory.mktemp("store") / "s.h5"
    )


def test_a_budget_is_kept_and_changes_nothing(store):
    expected = og.evaluate(store, repeats=1).predictions
    tracemalloc.start()
    actual = og.evaluate(store, repeats=1, memory="40MB").predictions
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    cohorts.assert_same_predictions(actual, expected)


@pytest.mark.slow
def test_the_thread_count_changes_nothing(store, monkeypatch):
    results = []
    for cores in (1, 5):
        monkeypatch.setattr(threads, "core_count", lambda cores=cores: cores)
        results.append(
            (og.evaluate(store, repeats=1).predictions, og.markers(store, repeats=1, panel_sizes=[]).markers)
        )
    for pair in zip(*results, strict=True):
        cohorts.assert_same_predictions(*pair)


def test_the_refusal_names_a_need_that_is_enough(store):
    with pytest.raises(og.InputError, match=r"150 × 150 .* needs .* --memory is 1 MB") as refusal:
        og.evaluate(store, memory="1MB")
    need = re.search(r"needs (\S+ MB)", str(refusal.value))[1]
    assert len(og.evaluate(store, methods="svm", repeats=1, memory=need).predictions) == 150


@pytest.mark.parametrize(
    ("line", "folder", "name", "used"),
    [
        ("0::/jobs/7", "jobs", "memory.max", "anon"),
        ("4:memory:/hidden", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_is_the_default(tmp_path, monkeypatch, line, folder, name, used):
    (tmp_path / "membership").write_text(f"9:cpu:/x\n{line}\n")
    (tmp_path / folder / "7").mkdir(parents=True)
    for group, limit in ((tmp_path / folder, "90000000\n"), (tmp_path / folder / "7", "max\n")):
        (group / name).write_text(limit)
        (group / "memory.stat").write_text(f"file 80000000\n{used} 10000000\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.budget().limit == 80_000_000


def test_the_matrix_stays_on_the_device_only_if_it_fits(stand_in, monkeypatch):
    cohort, sent = cohorts.cohort(24, 2000), []
    original = transfer.uploaded
    monkeypatch.setattr(
        transfer, "uploaded", lambda blocks: original(sent.append(len(b)) or b for b in blocks)
    )
    cohorts.small_chunks(monkeypatch, 300)
    results = []
    for free in (10**9, 500_000):
        monkeypatch.setattr(fake_cuda.runtime, "free", free)
        sent.clear()
        model = og.train(cohort, method="svm", device="cuda")
        results.append((sum(sent), model.classifier.margins.weights))
    assert results[0][0] == 2000
    assert results[1][0] > 4000
    np.testing.assert_allclose(results[0][1], results[1][1], atol=1e-9)
    monkeypatch.setattr(fake_cuda.runtime, "free", 10_000)
    with pytest.raises(og.InputError, match="GPU memory"):
        og.evaluate(cohort, device="cuda")
