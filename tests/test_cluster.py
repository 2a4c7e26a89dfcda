"""A real cluster of two worker processes on loopback."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextvars import copy_context

import numpy as np
import pytest
from distributed import Client, LocalCluster

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.device.arrays import CPU, CUDA
from omicsgpu.engine import cluster
from omicsgpu.engine.resident import device_chunks
from omicsgpu.engine.source import Source
from omicsgpu.messages import interruption, tracker
from tests import cohorts
from tests.gpu import fake_cuda
from tests.gpu.usage import device_usage

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "threads_per_worker": 1,
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, **LOOPBACK) as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def store(tmp_path, monkeypatch):
    cohorts.small_chunks(monkeypatch, 100)
    return og.simulate(n_samples=48, n_features=2000, fold_change=1.7, out=tmp_path / "s.h5")


@pytest.mark.slow
@pytest.mark.parametrize("normalize", ["cpm", "tmm", "rank"])
def test_evaluate_equals_the_local_run(client, store, normalize):
    settings = {"folds": 3, "repeats": 1, "normalize": normalize, "permutations": 2, "device": "cpu"}
    settings["methods"] = ["svm", "dca-svm", "gra-gp", "auto", *["plda"] * (normalize == "cpm")]
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    remote, local = og.evaluate(store, scheduler=client, **settings), og.evaluate(store, **settings)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] for worker in before)
    cohorts.assert_same_predictions(remote.predictions, local.predictions)
    for name, test in local.permutations.items():
        assert np.array_equal(remote.permutations[name].permuted, test.permuted)


@pytest.mark.slow
def test_the_other_commands_equal_their_local_runs(client, store, tmp_path):
    values, results = store.to_frame(), []
    for number, where in enumerate(({"scheduler": client.scheduler.address}, {})):
        where |= {"device": "cpu"}
        results.append(
            [
                og.markers(store, repeats=1, panel_sizes=[2], **where).all_features,
                og.read(og.denoise(values, out=tmp_path / f"{number}.h5", **where)).to_frame(),
                og.train(store, **where).predict(values),
                og.audit(store, repeats=1, permutations=3, **where).checks,
            ]
        )
    for pair in zip(*results, strict=True):
        cohorts.assert_same_predictions(*pair)


@pytest.mark.slow
def test_a_result_that_is_slow_to_arrive_is_waited_for(client):
    class SlowToSend:
        def __reduce__(self):
            time.sleep(1.3)
            return str, ("arrived",)

    # The event only ends the test should the wait never end.
    too_long, context = threading.Event(), copy_context()
    context.run(interruption.set, too_long)
    timer = threading.Timer(20, too_long.set)
    timer.start()
    with cluster.connected(client, None, "cpu", CPU) as workers:
        assert context.run(list, workers.map(lambda _: [SlowToSend()], [0], 1)) == ["arrived"]
    timer.cancel()


@pytest.mark.slow
def test_a_task_that_times_out_is_not_mistaken_for_a_slow_one(client):
    def task(_):
        raise TimeoutError("the disk does not answer")

    with cluster.connected(client, None, "cpu", CPU) as workers, pytest.raises(TimeoutError, match="disk"):
        list(workers.map(task, [0], 1))


def test_more_workers_than_gpus_is_refused(stand_in, monkeypatch):
    monkeypatch.setattr(fake_cuda.runtime, "n_devices", 2)
    with (
        pytest.raises(og.InputError, match=r"--workers 3 .* has 2 GPUs"),
        cluster.connected(None, 3, "cuda", CUDA),
    ):
        pass


def test_gpu_workers_keep_their_pool_and_their_part_of_the_matrix(stand_in, store, monkeypatch):
    """The worker is a thread of this process, so that it has the stand-in."""
    monkeypatch.setattr(fake_cuda, "_allocators", ["the one that importing cuDF sets"])
    source, pool = Source.of(store), stand_in.get_default_memory_pool()
    cuts = [slice(start, start + 500) for start in range(0, 2000, 500)]

    def sums(run):
        cupy = sys.modules["cupy"]
        assert cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc
        return [int(chunk.raw.sum()) for chunk in device_chunks(source, run, 0)]

    sent = []
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as local,
        cluster.connected(local, None, "cuda", CUDA) as workers,
    ):
        for _ in range(2):
            with device_usage() as usage:
                assert list(workers.map(sums, cuts, 2)) == [store.values[span].sum() for span in cuts]
            sent.append(usage.bytes_up)
    assert sent == [store.values[:].nbytes, 0]
    assert pool.used_bytes() == 0


@pytest.mark.slow
def test_a_store_that_workers_cannot_see(client, store, tmp_path):
    (tmp_path / "s.h5").rename(tmp_path / "moved.h5")
    with pytest.raises(og.InputError, match=r"worker cannot see .*s\.h5"):
        og.evaluate(store, scheduler=client)


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_changes_nothing(client, store):
    victims, killed = list(client.run(os.getpid).values())[:1], []

    def kill_after_the_first_result(items, description, total):
        for item in items:
            while victims:
                os.kill(victims[0], signal.SIGKILL)
                killed.append(victims.pop())
            yield item

    token = tracker.set(kill_after_the_first_result)
    try:
        survived = og.evaluate(store, scheduler=client, repeats=2)
    finally:
        tracker.reset(token)
    client.wait_for_workers(2, timeout=60)
    assert killed[0] not in client.run(os.getpid).values()
    cohorts.assert_same_predictions(survived.predictions, og.evaluate(store, repeats=2).predictions)


def test_no_scheduler_and_no_workers(store, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    command = ["evaluate", str(tmp_path / "s.h5"), "--out", str(tmp_path), "--scheduler"]
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        assert main([*command, f"tcp://127.0.0.1:{ours.getsockname()[1]}"]) == 2
    assert "Cannot reach a Dask scheduler" in capsys.readouterr().err
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        assert main([*command, empty.scheduler_address]) == 2
    assert "has no workers" in capsys.readouterr().err


def test_workers_starts_a_cluster(store):
    remote, local = (
        og.evaluate(store, methods="dca-svm", repeats=1, workers=n).predictions for n in (1, None)
    )
    cohorts.assert_same_predictions(remote, local)
