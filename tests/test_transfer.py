import contextvars
import itertools
import threading

import numpy as np
import pytest

from omicsgpu.device.transfer import uploaded


def numbered(count, size=1000):
    return (np.full(size, float(i)) for i in range(count))


def prefetch_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("omicsgpu-prefetch")]


def test_blocks_of_any_type_order_and_size_arrive_intact(cuda):
    base = np.arange(600).reshape(20, 30)
    blocks = [
        base[:2].astype(np.uint8),
        base.astype(np.float32),
        np.asfortranarray(base, np.float64),
        base[::-2, 1::3],
        base.T[::2],
        base[:0],
        base.astype(">u2"),
        base.reshape(4, 5, 30).transpose(1, 2, 0) > 99,
    ]
    for array, block in zip(uploaded(blocks), blocks, strict=True):
        assert isinstance(array, cuda.ndarray)
        np.testing.assert_array_equal(array.get(), block.astype(block.dtype.newbyteorder("=")), strict=True)


def test_column_order_is_kept(cuda):
    (array,) = uploaded([np.ones((4, 3), order="F")])
    assert array.flags.f_contiguous


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_arrays_outlive_the_buffers(cuda, count):
    arrays = list(uploaded(numbered(count)))
    assert [float(array.mean()) for array in arrays] == list(range(count))


def test_work_on_another_stream_is_ordered_after_the_copy(cuda):
    with cuda.cuda.Stream(non_blocking=True):
        totals = [array.sum() for array in uploaded(numbered(6, 2**20))]
        assert [float(total) for total in totals] == [i * 2**20 for i in range(6)]


def test_the_source_may_reuse_its_memory(cuda):
    def overwritten():
        block = np.empty(100)
        for i in range(6):
            block[:] = i
            yield block

    assert [float(array.mean()) for array in uploaded(overwritten())] == list(range(6))


def test_pinned_buffers_are_reused(cuda, monkeypatch):
    sizes, allocate = [], cuda.cuda.alloc_pinned_memory
    monkeypatch.setattr(cuda.cuda, "alloc_pinned_memory", lambda size: sizes.append(size) or allocate(size))
    assert len(list(uploaded(numbered(10)))) == 10
    assert sizes == [8000, 8000]


def test_one_other_thread_reads_ahead_in_the_callers_context(cuda):
    setting, seen, third_read = contextvars.ContextVar("setting"), set(), threading.Event()

    def watched():
        for i, block in enumerate(numbered(5)):
            seen.add((threading.current_thread(), setting.get()))
            if i == 2:
                third_read.set()
            yield block

    setting.set("mine")
    for _ in uploaded(watched()):
        assert third_read.wait(10)
    ((thread, value),) = seen
    assert thread is not threading.current_thread() and value == "mine"


@pytest.mark.parametrize("count", [0, 3])
def test_an_error_in_the_source_follows_the_blocks_before_it(cuda, count):
    def failing():
        yield from numbered(count)
        raise OSError("truncated file")

    means = []
    with pytest.raises(OSError, match="truncated file"):
        for array in uploaded(failing()):
            means.append(float(array.mean()))
    assert means == list(range(count))
    assert not prefetch_threads()


def test_closing_early_stops_the_thread(cuda):
    counter = itertools.count()
    arrays = uploaded(np.full(10, i) for i in counter)
    next(arrays)
    assert prefetch_threads()
    arrays.close()
    assert not prefetch_threads()
    assert next(counter) <= 3
