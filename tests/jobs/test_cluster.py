"""A real Dask cluster on loopback."""

import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from blur3d import Blur3dError, pool
from blur3d.io.video import read_video
from blur3d.jobs.manifest import NAME
from blur3d.restore.synthetic import Swing, to_codes

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_cached_depth_equals_the_local_runs(client, command, contents, tiny_depth_model):
    arguments = "depth", "in/deep", "--depth-model", tiny_depth_model()
    assert command(*arguments, "-o", "far", "--scheduler", client.scheduler.address)[0] == 0
    command(*arguments, "-o", "near")
    assert contents("far") == contents("near")


def test_killing_a_worker_loses_nothing_and_bytes_equal_the_local_runs(client, blur, contents):
    for index in range(400):
        shutil.copy("in/a.png", f"in/{index}.png")
    victim = min(client.run(os.getpid).values())

    def kill_midway():
        while not (Path("far", NAME).exists() and Path("far", NAME).read_text().count("\n") > 2):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        return Path("far", NAME).read_text().count("\n")

    deadline = time.monotonic() + 300
    with ThreadPoolExecutor() as watcher:
        done_at_kill = watcher.submit(kill_midway)
        assert (
            blur("in", "far", "--depth", "ground", "--scheduler", client.scheduler.address)[0] == 0
        )
    assert done_at_kill.result() < 400
    blur("in", "near", "--depth", "ground")
    assert contents("far") == contents("near")


def test_no_scheduler_is_one_line(blur, monkeypatch):
    monkeypatch.setattr(pool, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status, errors = blur("in", "out", "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert (status, errors.count("\n")) == (1, 1)
    assert "no Dask scheduler" in errors


def test_a_lost_scheduler_is_one_line():
    def work(cluster):
        with pool.open_pool(scheduler=cluster.scheduler_address) as remote:
            for _, future in remote.in_order(abs, [1]):
                cluster.close()
                future.result(timeout=60)

    with pytest.raises(Blur3dError, match="lost the Dask scheduler"):
        work(LocalCluster(n_workers=0, **LOOPBACK))


def test_only_a_few_chunks_are_in_flight():
    drawn = []
    with pool.open_pool(workers=2) as threads:
        for chunk, future in threads.in_order(abs, (drawn.append(i) or i for i in range(99))):
            assert future.result() == chunk >= len(drawn) - 8


def test_a_video_restored_on_the_cluster_equals_the_local_one(client, command, lab):
    scene = Swing(0.5)
    video = lab.video("in.mp4", [to_codes(scene.exposed(time, 0.8)) for time in range(3, 11)])
    far, near = video.with_name("far.mp4"), video.with_name("near.mp4")
    assert command("restore", video, "-o", far, "--scheduler", client.scheduler.address)[0] == 0
    command("restore", video, "-o", near)
    assert far.read_bytes() == near.read_bytes()
    assert (next(read_video(far)) != next(read_video(video))).any()
