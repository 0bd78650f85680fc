"""Following another connection's queue."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest


def produce(socket, name, count):
    """Publishes at once, and then fills a ring of two frames, `count` times, in the background."""
    gpu = gpujob.connect(socket)
    ring, queue = gpu.region((2, 3, 4), np.int32), gpu.queue(depth=4)
    queue.publish(name, ring, await_writer=True)

    def work():
        with gpu:
            for number in range(count):
                queue.fill(ring[number % 2], number, tag=100 + number)

    return ThreadPoolExecutor(1).submit(work)


def test_a_writer_gets_every_frame(socket, gpu):
    producer = produce(socket, "python.all", 50)
    with gpu.subscribe("python.all", np.int32, (3, 4)) as frames:
        seen = [(frame.number, frame.tag, frame.data.tolist()) for frame in frames]
    assert seen == [(number, 100 + number, [[number] * 4] * 3) for number in range(50)]
    producer.result()


def test_a_writer_gets_every_frame_under_asyncio(socket, gpu):
    async def main():
        return [int(frame.data[0]) async for frame in gpu.subscribe("python.async", np.int32)]

    producer = produce(socket, "python.async", 50)
    assert asyncio.run(main()) == list(range(50))
    producer.result()


def test_a_frame_outlives_its_subscription_without_holding_up_the_producer(socket, gpu):
    producer = produce(socket, "python.left", 10)
    with contextlib.closing(gpu), gpu.subscribe("python.left", np.int32) as frames:
        data = frames.next().data
        with pytest.raises(ValueError, match="read-only"):
            data[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            data.flags.writeable = True
        frames.close()
        producer.result(30)
        with pytest.raises(gpujob.Error, match="subscription was closed"):
            frames.next()
    del frames
    assert data.tolist() == [8] * 12


def test_a_viewer_learns_that_its_frame_was_overwritten(gpu):
    region, queue = gpu.region(4, np.uint8), gpu.queue()
    queue.publish("python.view", region)
    frames = gpu.subscribe("python.view", viewer=True)
    with pytest.raises(gpujob.Timeout):
        frames.next(0)
    queue.fill(region, 1).wait()
    frame = frames.next()
    assert frame.data.tolist() == [1] * 4
    queue.fill(region, 2).wait()
    with pytest.raises(gpujob.Overwritten):
        frame.release()


def test_a_failed_job_reaches_the_writer_as_an_error(gpu):
    region, queue = gpu.region(4, np.uint32), gpu.queue()
    with pytest.raises(ValueError, match="region"):
        queue.publish("python.failed", np.zeros(4))
    queue.publish("python.failed", region)
    frames = gpu.subscribe("python.failed")
    queue.run("memory.affine", in_=region, out=region, scale=1)
    frame = frames.next()
    assert frame.data is None and "overlap" in str(frame.error)
