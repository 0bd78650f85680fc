"""No use of the package may crash or hang the interpreter."""

import contextlib
import copy
import gc
import inspect
import os
import pickle
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gpujob
import numpy as np
import pytest
from gpujob import _native


def test_an_array_outlives_its_connection_and_its_daemon():
    with gpujob.private(backend="cpu") as gpu:
        words, queue, buffer = gpu.region(1 << 20, np.uint32), gpu.queue(), gpu.buffer(4, np.uint32)
        job = queue.fill(words, 7, tag=3)
    assert job.wait().tag == 3
    for use in (
        queue.mark,
        gpu.queue,
        gpu.devices,
        partial(gpu.download, buffer),
        partial(buffer.name, "late"),
    ):
        with pytest.raises(gpujob.Disconnected, match="connection was closed"):
            use()
    view = words[::2]
    del gpu, queue, job, buffer, words, use
    gc.collect()
    view += 1
    assert view.sum() == 8 << 19


def test_closing_frees_the_daemons_side_even_while_an_array_lives(socket, eventually):
    with gpujob.connect(socket, name="closed") as gpu:
        words = gpu.region(4, np.uint8)
    eventually(lambda: "closed" not in [client["name"] for client in gpujob.status(socket)["clients"]])
    assert not words.any()


def test_a_region_of_another_connection_is_an_ordinary_array(socket, gpu):
    with gpujob.connect(socket) as other:
        words = other.region(4, np.uint32)
    gpu.run("memory.affine", in_=words, out=words, scale=1, add=5)
    assert words.tolist() == [5] * 4


def test_a_view_that_reaches_past_its_region_is_refused(gpu):
    beyond = np.lib.stride_tricks.as_strided(gpu.region(4, np.uint32), (1 << 30,), (4,))
    try:
        gpu.run("memory.sum", in_=beyond)
        message = ""
    except gpujob.Error as error:
        message = str(error)
    del beyond  # pytest would print it
    assert message.startswith("in: ")


def test_closing_the_connection_ends_the_waits_of_other_threads(gpu, paused):
    queue = gpu.queue(depth=1)
    queue.publish("python.closing", gpu.region(1, np.uint8))
    frames = gpu.subscribe("python.closing", viewer=True)
    with paused(), ThreadPoolExecutor(4) as pool:
        job = queue.mark()
        waits = [
            pool.submit(wait) for wait in (job.wait, queue.mark, frames.next, lambda: gpu.buffer(1, "u1"))
        ]
        with pytest.raises(TimeoutError):
            waits[0].result(0.02)
        gpu.close()
        assert [type(wait.exception(30)) for wait in waits] == [gpujob.Disconnected] * 4


def test_a_daemon_that_is_killed_fails_the_waiting_jobs():
    with pytest.raises(gpujob.Disconnected), gpujob.private(plugins=os.environ["GPUJOB_PLUGINS"]) as gpu:
        queue = gpu.queue()
        jobs = [queue.run("test.hang"), queue.mark()]
        os.kill(gpujob.status(gpu.socket)["pid"], signal.SIGKILL)
        with pytest.raises(gpujob.Disconnected, match="daemon"):
            jobs[0].wait(30)
        assert jobs[1].done()


def test_a_private_daemon_outlives_the_thread_that_started_it():
    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(1) as pool:
            gpu = pool.submit(stack.enter_context, gpujob.private(backend="cpu")).result()
        with pytest.raises(gpujob.Timeout):
            queue = gpu.queue()
            queue.publish("idle", gpu.region(1, np.uint8))
            gpu.subscribe("idle").next(0.05)
        assert gpujob.status(gpu.socket)["healthy"]


@pytest.mark.parametrize("seed", range(4))
def test_threads_may_close_what_others_are_using(gpu, seed):
    queues = [gpu.queue(depth=2) for _ in range(3)]
    started = threading.Barrier(5)

    def work(number):
        started.wait()
        with pytest.raises(gpujob.Error, match=r"closed|daemon"):
            while True:
                words = gpu.region(64, np.uint32)
                job = queues[number % 3].run("memory.accumulate", in_=np.ones(64, np.uint32), total=words)
                queues[(number + 1) % 3].wait_for(job).wait()
                job.wait()
                assert words.sum() == 64

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(work, range(4))
        started.wait()
        for _ in range(seed * 20):
            queues[0].mark().wait()
        for each in [*queues[: seed % 4], gpu]:
            each.close()
        assert list(results) == [None] * 4


def test_a_child_of_fork_is_refused_and_harms_nothing(python):
    script = """
        import os, sys, threading, warnings
        import numpy as np
        import gpujob

        warnings.simplefilter("ignore", DeprecationWarning)
        with gpujob.private(backend="cpu") as gpu:
            words, queue, buffer = gpu.region(4, "u4"), gpu.queue(), gpu.buffer(4, "u4")
            queue.publish("forked", words)
            frames, busy, stop = gpu.subscribe("forked", viewer=True), gpu.queue(), threading.Event()

            def keep_busy():
                while not stop.is_set():
                    busy.run("memory.sum", in_=np.ones(9, "u4")).wait()

            (thread := threading.Thread(target=keep_busy)).start()
            job = queue.mark()
            if os.fork() == 0:
                for use in (job.wait, job.done, queue.mark, queue.wait, gpu.queue, gpu.devices, frames.next,
                            lambda: gpu.download(buffer), lambda: busy.run("memory.sum", in_=words[::2])):
                    try:
                        use()
                        sys.exit(f"{use} worked")
                    except gpujob.Error as error:
                        assert "fork()" in str(error), error
                with gpujob.connect(gpu.socket) as own:
                    own.run("memory.affine", in_=words, out=words, scale=1, add=2)
                sys.exit(0)
            status = os.wait()[1]
            stop.set()
            thread.join()
            print(status, gpu.run("memory.sum", in_=words).results)
    """
    assert python(script) == "0 {'sum': 8}\n"


def test_the_interpreter_may_end_with_everything_in_use(python):
    script = """
        import os, threading
        import gpujob

        block = gpujob.private(backend="cpu")
        gpu = block.__enter__()
        words, queue = gpu.region(4, "u4"), gpu.queue()
        queue.publish("unread", words, await_writer=True)
        jobs = [queue.fill(words, 1) for _ in range(3)]
        threading.Thread(target=jobs[2]._ticket.wait, args=(None,), daemon=True).start()
        print(os.path.dirname(gpu.socket))
    """
    assert not os.path.exists(python(script).strip())


def test_handles_cannot_be_forged_or_copied(gpu):
    for _, kind in inspect.getmembers(_native, inspect.isclass):
        with pytest.raises(TypeError):
            kind.__new__(kind)
    for thing in (gpu, gpu.queue(), gpu.buffer(1, "u1"), gpu.queue().mark()):
        for duplicate in (copy.deepcopy, pickle.dumps):
            with pytest.raises(TypeError, match="pickle"):
                duplicate(thing)
    with pytest.raises(TypeError, match="cannot be shared"):
        gpu.region(4, object)
    assert pickle.loads(pickle.dumps(gpu.region(2, "u1"))).tolist() == [0, 0]


def test_any_arguments_to_any_method_give_at_worst_an_exception(gpu):
    chance = random.Random(1)
    words, queue, buffer = gpu.region(4, np.uint32), gpu.queue(), gpu.buffer((2, 2), np.uint32)
    queue.publish("python.odd", gpu.region(4, np.uint8))
    job, frames, kernel = queue.mark(), gpu.subscribe("python.odd", viewer=True), gpu.kernels["memory.affine"]
    things = [gpu, queue, job, buffer, gpu._client, queue._native, job._ticket, buffer._memory, words.base]
    values = [None, True, -1, 0, 3, 2**62, 2**70, 0.0, "u4", "\0", "\ud800", b"ab"]
    values += [(), (2,), (1,) * 9, ((),), [1]]
    values += [{}, words, words[::-1], words[:0], np.array(None), np.zeros(4, "M8[s]"), object, frames]
    values += [*things, kernel._native]
    methods = [
        getattr(thing, name)
        for thing in things
        for name in dir(thing)
        if not name.startswith("_") and name != "close" and callable(getattr(thing, name))
    ]
    refused = 0
    for _ in range(20000):
        try:
            if chance.random() < 0.2:
                gpu.run("memory.affine", **{name: chance.choice(values) for name in kernel.parameters})
            else:
                chance.choice(methods)(*chance.choices(values, k=chance.choice([0, 1, 1, 2, 2, 3, 4, 6])))
        except (TypeError, ValueError, OverflowError, BufferError, gpujob.Error):
            refused += 1
    assert 10000 < refused < 20000
    assert gpu.run("memory.sum", in_=np.ones(3, np.uint32)).results == {"sum": 3}
