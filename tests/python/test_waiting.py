"""Timeouts, Ctrl-C, threads and asyncio."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest


def test_a_wait_can_time_out_and_be_repeated(gpu, paused):
    queue = gpu.queue()
    with paused():
        job = queue.mark(tag=5)
        for waiter in (job, queue):
            with pytest.raises(TimeoutError, match=r"within 0\.01 s"):
                waiter.wait(0.01)
        with pytest.raises(ValueError, match="timeout"):
            job.wait(float("nan"))
    assert job.wait(30).tag == 5


@pytest.mark.parametrize("what", ["job", "queue", "room", "close", "frame"])
def test_waiting_lets_other_threads_run_and_answers_ctrl_c(gpu, paused, what):
    queue = gpu.queue(depth=1)
    queue.publish(f"python.{what}", gpu.region(1, np.uint8))
    frames = gpu.subscribe(f"python.{what}", viewer=True)
    with paused():
        job = queue.mark(tag=1)
        waits = {
            "job": job.wait,
            "queue": queue.wait,
            "room": queue.mark,
            "close": queue.close,
            "frame": frames.next,
        }
        with pytest.raises(KeyboardInterrupt), queue:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            waits[what]()
    assert (job.wait().tag, queue.mark(tag=2).wait().tag) == (1, 2)


def test_threads_that_share_a_queue_each_get_their_own_results(gpu):
    queue = gpu.queue(depth=5)

    def work(number):
        words = gpu.region(16, np.uint32) if number % 2 else np.zeros(16, np.uint32)
        words[:] = number
        jobs = [queue.run("memory.sum", tag, in_=words[:tag]) for tag in range(17) for _ in range(10)]
        return all(done.results["sum"] == done.tag * number for done in (job.wait() for job in jobs))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(12)))


def test_jobs_can_be_awaited_while_the_loop_runs_on(gpu, paused):
    queue, words = gpu.queue(), gpu.region(100, np.uint32)
    words[:] = 1
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))

    async def main():
        with paused():
            jobs = [queue.run("memory.sum", in_=words[:count]) for count in range(100)]
            everything = asyncio.gather(*jobs)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(jobs[3], 0.03)
            assert not everything.done()
        assert [done.results["sum"] for done in await everything] == list(range(100))
        with pytest.raises(gpujob.Error, match="overlap"):
            await queue.run("memory.affine", in_=words, out=words, scale=1)

    asyncio.run(main())
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_the_descriptor_alone_wakes_the_loop(gpu, monkeypatch):
    monkeypatch.setattr("gpujob.bell.LOOK_AGAIN_SECONDS", 1000)
    queue = gpu.queue()

    async def chain(count):
        return [(await queue.run("test.spin", tag, count=count)).tag for tag in range(50)]

    async def main():
        return await asyncio.wait_for(asyncio.gather(chain(1), chain(1000), chain(100000)), 30)

    assert asyncio.run(main()) == [list(range(50))] * 3


def test_an_awaited_job_that_a_blocking_wait_reaps_is_not_missed(gpu, paused):
    queue = gpu.queue()

    async def main():
        with paused():
            task = asyncio.ensure_future(queue.mark(tag=9))
            await asyncio.sleep(0)
        queue.wait()
        assert not queue.mark().wait().tag
        return await asyncio.wait_for(task, 30)

    assert asyncio.run(main()).tag == 9
