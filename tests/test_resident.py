"""The matrix on its way to the GPU, and staying there."""

from contextvars import copy_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omicsgpu.data import store
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Spool, Subset, spans
from omicsgpu.device import transfer
from omicsgpu.engine.resident import device_chunks, kept_parts
from omicsgpu.engine.source import Source
from tests.gpu import fake_cuda
from tests.gpu.usage import device_usage

VALUES = np.arange(600 * 16, dtype=np.uint32).reshape(600, 16) + 2**16


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_CHUNK_VALUES", 7 * 16)
    monkeypatch.setattr(transfer, "_BYTES_PER_READER", 256)
    monkeypatch.setattr(transfer, "core_count", lambda: 3)
    names = (np.arange(size).astype(str).astype(object) for size in VALUES.shape)
    store.write_store(Cohort(VALUES, *names, "counts", VALUES.sum(axis=0, dtype=float)), tmp_path / "s.h5")
    return store.open_store(tmp_path / "s.h5").values


def passed_over(source, cuts=None, work=0):
    cuts = cuts or spans(source.values.shape, 100 * source.n_samples)
    return np.vstack([chunk.raw.get() for chunk in device_chunks(source, cuts, work)])


@given(data=st.data(), stays=st.booleans())
def test_any_selection_of_any_matrix_arrives_intact(cuda, stored, data, stays):
    spool = Spool(16)
    spool.append(VALUES)
    values = data.draw(
        st.sampled_from([stored, spool, VALUES, np.asfortranarray(VALUES), VALUES.astype(">u4")])
    )
    expected = VALUES
    rng = np.random.default_rng(data.draw(st.integers(0, 9)))
    for _ in range(data.draw(st.integers(0, 2))):
        row_share, column_share = (data.draw(st.sampled_from([None, 1, 0.9, 0.3])) for _ in range(2))
        rows = row_share and np.flatnonzero(rng.random(len(expected)) < row_share)
        columns = column_share and rng.permutation(expected.shape[1])[: int(column_share * expected.shape[1])]
        values = Subset(values, features=rows, samples=columns)
        expected = expected if rows is None else expected[rows]
        expected = expected if columns is None else expected[:, columns]
    source = Source(values)
    for _ in range(2):
        np.testing.assert_array_equal(passed_over(source, work=0 if stays else 10**15), expected, strict=True)
    assert bool(source.on_device) == stays


def test_a_store_goes_straight_to_its_place_on_the_device(stand_in, stored, monkeypatch):
    monkeypatch.setattr(store.StoredMatrix, "__getitem__", None)
    source = Source(Subset(stored))
    with device_usage() as usage:
        passed_over(source)
        passed_over(source)
    assert (usage.allocations, usage.launches) == (1, 6)
    assert usage.bytes_up == usage.peak_bytes == VALUES.nbytes


def test_samples_and_nearly_all_features_are_picked_on_the_device(cuda, stored, monkeypatch):
    rows, columns = np.flatnonzero(np.arange(600) % 9), np.arange(16)[::-1]
    source = Source(Subset(Subset(stored, features=rows), samples=columns))
    monkeypatch.setattr(Subset, "__getitem__", None)
    np.testing.assert_array_equal(passed_over(source), VALUES[rows][:, columns])


def test_a_few_features_are_picked_before_they_are_sent(stand_in, stored):
    with device_usage() as usage:
        passed_over(Source(Subset(stored, features=np.arange(0, 600, 50))))
    assert usage.bytes_up == VALUES[::50].nbytes


def test_a_worker_keeps_its_parts_apart_and_within_half_the_card(stand_in, stored, monkeypatch):
    monkeypatch.setattr(fake_cuda.runtime, "free", 50_000)
    worker = copy_context()
    worker.run(kept_parts.set, {})

    def bytes_sent(start, columns=slice(None)):
        source = Source(Subset(stored, samples=np.arange(16)[columns]))
        with device_usage() as usage:
            values = worker.run(
                passed_over, source, [slice(start, start + 50), slice(start + 50, start + 100)]
            )
        np.testing.assert_array_equal(values, VALUES[start : start + 100, columns])
        return usage.bytes_up

    assert all([bytes_sent(0), bytes_sent(0, slice(None, None, -1))])
    assert [bytes_sent(0), bytes_sent(0, slice(None, None, -1))] == [0, 0]
    assert all(bytes_sent(start) for start in range(100, 600, 100))
    assert bytes_sent(500)
    assert stand_in.get_default_memory_pool().used_bytes() <= 25_000
