import contextvars
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from omicsgpu.device import threads
from omicsgpu.device.threads import one_blas_thread, ordered_map
from omicsgpu.messages import checkpoint, interruption, track


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: 2)


@pytest.mark.parametrize(("ahead", "n_begun"), [(None, 5), (20, 20)])
def test_threads_work_on_past_a_slow_item_but_only_so_far(ahead, n_begun):
    begun = []

    def work(item):
        begun.append(item)
        time.sleep(0.3 if item == 0 else 0)
        return item, len(begun)

    results = list(ordered_map(work, range(20), ahead=ahead))
    assert [item for item, _ in results] == list(range(20))
    assert results[0][1] == n_begun


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_stops_the_other_workers_and_drops_the_rest(error):
    begun, finished = [], []

    def work(item):
        begun.append(item)
        for _ in track(range(10 if item == 0 else 500), "Working"):
            time.sleep(0.01)
        finished.append(item)
        raise error

    with pytest.raises(error):
        list(ordered_map(work, range(20)))
    assert finished == [0] and len(begun) <= 3
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("omicsgpu-worker")]
    checkpoint()


@pytest.mark.parametrize("workers", [1, 2])
def test_the_callers_own_event_interrupts(workers):
    event, context = threading.Event(), contextvars.copy_context()
    context.run(interruption.set, event)
    with pytest.raises(KeyboardInterrupt):
        context.run(list, ordered_map(lambda _: event.set(), range(20), workers=workers))


def test_blas_can_be_kept_to_one_thread():
    with threadpool_limits(2), one_blas_thread():
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {1}
