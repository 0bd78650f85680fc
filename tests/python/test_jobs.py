"""Calling kernels, with regions and with ordinary arrays."""

import errno
import time

import gpujob
import numpy as np
import pytest
from numpy.testing import assert_array_equal

WORDS = np.arange(24, dtype=np.uint32).reshape(4, 6)


def test_a_job_reads_and_writes_regions_in_place(gpu, paused):
    words, out = gpu.region((4, 6), np.uint32), gpu.region((4, 6), np.uint32)
    queue = gpu.queue()
    with paused():
        job = queue.run("memory.affine", in_=words[1:3], out=out[2:].reshape(-1), scale=3, add=np.uint8(1))
        words[:] = WORDS  # a copy made at submission would have missed this
        assert not job.done()
    job.wait()
    assert job.done()
    assert_array_equal(out, [[0] * 6] * 2 + (WORDS[1:3] * 3 + 1).tolist())


def test_a_completion_has_the_tag_the_results_and_the_times(any_gpu):
    before = time.monotonic_ns()
    done = any_gpu.queue(timed=True).run("memory.sum", 2**64 - 1, in_=any_gpu.upload(WORDS)).wait()
    assert (done.tag, done.results) == (2**64 - 1, {"sum": 276})
    assert before <= done.submitted_ns <= done.started_ns <= done.finished_ns <= time.monotonic_ns()
    assert done.device_ns > 0


@pytest.mark.parametrize(
    "words",
    [
        WORDS,
        np.asfortranarray(WORDS),
        WORDS[::-1, ::-1],
        WORDS.astype(">u4"),
        WORDS.astype(np.uint8),
        np.broadcast_to(WORDS[1], (4, 6)),
        np.frombuffer(b"-" + WORDS.tobytes(), np.uint32, offset=1).reshape(4, 6),
        WORDS.reshape(1, 2, 1, 2, 2, 1, 3),
        WORDS[:0],
    ],
)
def test_an_ordinary_array_may_be_stored_in_any_way(gpu, words):
    out = np.zeros((*words.shape, 2), ">u4")
    gpu.run("memory.affine", in_=words, out=out[..., 1], scale=1000)
    assert_array_equal(out[..., 1], words.astype(int) * 1000)
    assert not out[..., 0].any()


def test_an_ordinary_input_is_free_once_it_is_submitted(gpu):
    words, total = np.zeros(50000, np.uint32), gpu.region(50000, np.uint32)
    with gpu.queue() as queue:
        for number in range(100):
            words[:] = number
            queue.run("memory.accumulate", in_=words, total=total)
        assert max(client["regions"] for client in gpujob.status(gpu.socket)["clients"]) <= 6
    assert set(total) == {4950}


def test_staged_operands_keep_the_order_of_the_jobs(gpu):
    region, ordinary = gpu.region(24, np.uint32), np.ones(12, np.uint32)
    with gpu.queue() as queue:
        queue.run("test.spin", count=10**7, out=region)
        queue.run("memory.accumulate", in_=region[::-2], total=ordinary)
        total = queue.run("memory.sum", in_=ordinary)
    assert ordinary.tolist() == list(range(25, 1, -2))
    assert total.wait().results["sum"] == ordinary.sum()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"scal": 1}, TypeError, r"no parameter 'scal' in memory.affine\(in_: uint32\[words\], out"),
        ({"scale": None}, TypeError, "needs scale: uint32"),
        ({"scale": 1.5}, TypeError, "scale: must be a number of type uint32, not 1.5"),
        ({"scale": -1}, ValueError, "scale: -1 does not fit in uint32"),
        ({"scale": 2**32}, gpujob.Error, "scale"),
        ({"in_": WORDS.astype(float)}, TypeError, "in_: must hold uint32, not float64; convert"),
        ({"in_": [1, 2]}, TypeError, "in_: must be a NumPy array or a Buffer of uint32, not list"),
        ({"out": WORDS.astype(np.uint64)}, TypeError, "out: must hold uint32, not uint64"),
        ({"out": np.broadcast_to(WORDS, (4, 6))}, ValueError, "out: is written, but the array is read-only"),
        ({"out": WORDS[1:].copy()}, gpujob.Error, "out: "),
    ],
)
def test_a_call_is_checked_against_the_manifest(gpu, changes, error, message):
    good = {"in_": gpu.upload(WORDS), "out": gpu.region(24, np.uint32), "scale": 1}
    with pytest.raises(error, match=message):
        gpu.run("memory.affine", **good | changes)
    assert not good["out"].any()


def test_regions_and_buffers_are_checked_like_other_arrays(gpu, socket):
    frozen = gpu.region(24, np.uint32)
    frozen.flags.writeable = False
    with gpujob.connect(socket) as other:
        for out, error, message in [
            (gpu.region(24, np.float32), TypeError, "not float32"),
            (gpu.buffer(24, np.int32), TypeError, "not int32"),
            (frozen, ValueError, "read-only"),
            (gpu.buffer(48, np.uint32)[::2], ValueError, "no gaps"),
            (other.buffer(24, np.uint32), ValueError, "this connection"),
        ]:
            with pytest.raises(error, match=message):
                gpu.run("memory.affine", in_=WORDS, out=out, scale=1)
    assert gpu.run("memory.sum", in_=gpu.upload(WORDS.view(np.uint8))[1].span("u4")).results == {"sum": 51}
    with pytest.raises(gpujob.Error, match=r"no kernel 'memory\.sun'"):
        gpu.run("memory.sun")


def test_each_failure_is_raised_even_if_its_job_was_dropped(gpu):
    words = gpu.region(8, np.uint32)
    queue = gpu.queue(depth=3)
    seen = queue.run("memory.affine", in_=words[:4], out=words[5:], scale=1)
    queue.run("memory.affine", in_=words, out=words, scale=1)
    for _ in range(10):
        queue.mark()
    with pytest.raises(gpujob.Error, match="out") as failure:
        seen.wait()
    assert failure.value.errno == errno.EINVAL and "overlap" not in str(failure.value)
    with pytest.raises(gpujob.Error, match="overlap"):
        queue.wait()
    queue.wait()
    with pytest.raises(gpujob.Error, match="overlap"), gpu:
        queue.run("memory.affine", in_=words, out=words, scale=1)


def test_a_kernel_that_crashes_is_an_exception(gpu):
    with pytest.raises(gpujob.Error) as failure:
        gpu.run("test.crash")
    assert failure.value.errno == errno.EFAULT
    assert gpu.run("memory.sum", in_=WORDS).results == {"sum": 276}


def test_a_queue_can_wait_for_a_job_of_another(gpu):
    words = gpu.region(100, np.uint32)
    slow, fast = gpu.queue(priority="low"), gpu.queue(priority="high")
    for _ in range(5):
        slow.run("test.spin", count=2 * 10**6)
    written = slow.run("test.spin", count=1, out=words)
    fast.wait_for(written)
    assert fast.run("memory.sum", in_=words).wait().results == {"sum": 5050}
    slow.close()
    assert fast.wait_for(written, tag=7).wait().tag == 7
