"""gpujob.dask: on threads of this process, and on two worker processes that have a daemon each."""

import contextlib
import os
import signal
import subprocess
import sys

import gpujob
import numpy as np
import pytest
from gpujob import jungfrau
from numpy.testing import assert_array_equal

distributed = pytest.importorskip("distributed")
import dask.array as da  # noqa: E402
import gpujob.dask  # noqa: E402

WINDOW = (480, 1000, 70, 90)  # where the four modules meet


@pytest.fixture
def run(detector):
    return jungfrau.open(detector.folder / "raw.npy").crop(WINDOW)


@pytest.fixture
def calibration(gpu, detector, run):
    return jungfrau.calibrate(gpu, detector.folder / "darks.npy", detector.folder / "gain.npy", run=run)


@pytest.fixture
def here(socket, monkeypatch):
    """This process is the node."""
    monkeypatch.setenv("GPUJOB_SOCKET", socket)
    yield
    gpujob.dask.release()


@pytest.mark.parametrize(
    ("options", "chunks"),
    [
        ({"photon_energy": 12.4}, (5, 5, 2)),
        ({"sum": 2}, (2, 2, 2)),
        ({"sum": 6, "dtype": "int32"}, (1, 1)),
        ({"track": True, "window": 3}, (12,)),
    ],
)
def test_a_run_is_split_by_module_and_unless_it_is_tracked_by_frames(
    here, gpu, run, calibration, options, chunks
):
    images = gpujob.dask.convert(run, calibration, frames_per_task=5, **options)
    assert images.chunks == (chunks, (32, 38), (24, 66))
    expected = jungfrau.Converter(gpu, calibration, **options)(run)
    for _ in range(2):  # the second time with processors that have been used
        assert_array_equal(images.compute(), expected, strict=True)


def test_a_dask_array_is_split_likewise(here, gpu, detector):
    words = detector.raw[:3, :512]
    calibration = jungfrau.calibrate(gpu, detector.darks[:, :512])
    array = da.from_array(words.astype(">u2"), chunks=(1, 300, 2048))
    images = gpujob.dask.convert(array, calibration, frames_per_task=2)
    assert images.chunks == ((2, 1), (512,), (1024, 1024))
    assert_array_equal(images.compute(), jungfrau.Converter(gpu, calibration)(words), strict=True)
    placed = gpujob.dask.convert(array, calibration, frames_per_task=2, geometry=True)
    assert placed.chunks == ((2, 1), (514,), (2068,))
    assert_array_equal(placed.compute(), jungfrau.Converter(gpu, calibration, geometry=True)(words))
    clusters = gpujob.dask.find_clusters(array, calibration, sigmas=20).compute()
    assert_array_equal(clusters, jungfrau.ClusterFinder(gpu, calibration, sigmas=20)(words))
    assert clusters["x"].max() > 1024


def test_mistakes_are_refused_before_any_task_runs(run, calibration):
    words = da.zeros(run.shape, dtype=np.uint16)
    for frames, constants, options, error, message in [
        (np.asarray(run), calibration, {}, TypeError, "Run or a Dask array"),
        (words.astype(float), calibration, {}, TypeError, "uint16"),
        (words[0], calibration, {}, ValueError, "known shape"),
        (words, print, {}, TypeError, "for a Run a function"),
        (run, calibration[1:, :], {}, ValueError, "but the constants"),
        (run, calibration, {"gaps": "keep"}, gpujob.Error, "only for geometry"),
    ]:
        with pytest.raises(error, match=message):
            gpujob.dask.convert(frames, constants, **options)


def test_the_processes_of_a_node_share_one_copy_of_the_constants(here, gpu, run, calibration):
    def tables():
        return [each["open"] for each in gpu.named_buffers() if each["name"].endswith("/table")]

    images = gpujob.dask.convert(run, calibration, frames_per_task=1)
    images.compute(scheduler="synchronous")
    assert tables() == [1] * 4
    if not (child := os.fork()):
        try:
            images.compute(scheduler="synchronous")
            with gpujob.connect() as own:
                os._exit([each["open"] for each in own.named_buffers()] != [2] * 4)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    gpujob.dask.release()
    assert tables() == []


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Yields the client, and each worker's process and a connection to its daemon."""
    with contextlib.ExitStack() as stack:
        options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        scheduler = stack.enter_context(distributed.LocalCluster(n_workers=0, scheduler_port=0, **options))
        client = stack.enter_context(distributed.Client(scheduler))
        nodes = []
        for _ in range(2):
            gpu = stack.enter_context(gpujob.private(backend="cpu", threads=1, deadline=300))
            worker = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "distributed.cli.dask_worker",
                    scheduler.scheduler_address,
                    "--no-nanny",
                    "--no-dashboard",
                    "--nthreads=2",
                    "--host=127.0.0.1",
                    "--dashboard-address=127.0.0.1:0",
                    f"--local-directory={tmp_path_factory.mktemp('dask')}",
                ],
                env={**os.environ, "GPUJOB_SOCKET": gpu.socket, "DASK_LOGGING__DISTRIBUTED": "error"},
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            nodes.append((worker, gpu))
        client.wait_for_workers(2, timeout=60)
        yield client, nodes


def test_the_examples_of_the_manual_run(cluster, run_examples):
    run_examples("scaling.md", DASK_SCHEDULER_ADDRESS=cluster[0].scheduler.address)


def test_two_nodes_give_what_one_daemon_does_even_if_one_is_killed(
    cluster, gpu, detector, run, calibration, eventually
):
    client, nodes = cluster
    folder = detector.folder

    def calibrate(gpu, module):
        return jungfrau.calibrate(gpu, folder / "darks.npy", folder / "gain.npy", run=module)

    def jobs(node):
        return gpujob.status(node.socket)["devices"][0]["jobs"]

    def everything(constants):
        return [
            gpujob.dask.convert(run, constants, photon_energy=12.4, frames_per_task=1),
            gpujob.dask.convert(run, constants, track=True, window=3),
            gpujob.dask.find_clusters(run, constants),
        ]

    expected = [
        jungfrau.Converter(gpu, calibration, photon_energy=12.4)(run),
        jungfrau.Converter(gpu, calibration, track=True, window=3)(run),
        jungfrau.ClusterFinder(gpu, calibration)(run),
    ]
    assert len(expected[2]) > 0
    idle = [jobs(node) for _, node in nodes]
    for got, wanted in zip(client.compute(everything(calibrate), sync=True), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)
    assert all(jobs(node) > before for (_, node), before in zip(nodes, idle, strict=True))

    # With its daemon's worker stopped, the victim is sure to die with tasks in hand.
    (victim, node), (_, survivor) = nodes
    device_worker = node.devices()[0]["worker_pid"]
    address = next(at for at, pid in client.run(os.getpid).items() if pid == victim.pid)
    os.kill(device_worker, signal.SIGSTOP)
    try:
        before = jobs(survivor)
        futures = client.compute(everything(calibration))

        def in_mid_run():
            stacks = client.call_stack().get(address, {}).values()
            return jobs(survivor) > before and any("gpujob/dask/graph.py" in "".join(each) for each in stacks)

        eventually(in_mid_run)
        assert not all(future.done() for future in futures)
        victim.kill()
    finally:
        os.kill(device_worker, signal.SIGCONT)
    for future, wanted in zip(futures, expected, strict=True):
        assert_array_equal(future.result(60), wanted, strict=True)
