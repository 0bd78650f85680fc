"""A daemon of the caller's own."""

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from gpujob import _native
from gpujob.connection import Connection, connect

PROGRAM = os.path.join(os.path.dirname(__file__), "gpujobd")


def _keep(arguments: list[str], log: bool, started: Future[_native.Daemon], ended: threading.Event) -> None:
    """The daemon stops when the thread that started it ends, so it gets a thread of its own."""
    try:
        started.set_result(
            _native.start_daemon(os.fsencode(PROGRAM), tuple(map(os.fsencode, arguments)), log)
        )
    except Exception as error:
        started.set_exception(error)
    ended.wait()


@contextlib.contextmanager
def private(*, log: bool = False, **settings: object) -> Iterator[Connection]:
    """Starts a daemon for the life of a `with` block, and connects to it. Others can too, by its `socket`.

    `settings` are gpujobd's, such as backend="cpu" or threads=4. `log` shows its log on standard error.
    """
    # A pool saves time only for regions that are asked for again and again.
    flags = {"pool": "none"} | {name.replace("_", "-"): value for name, value in settings.items()}
    if "socket" in flags:
        raise TypeError("socket: a private daemon chooses its own; see Connection.socket")
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    started: Future[_native.Daemon] = Future()
    ended = threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(ended.set)
        threading.Thread(
            target=_keep, args=(arguments, log, started, ended), name="gpujobd", daemon=True
        ).start()
        daemon = started.result()
        stack.callback(daemon.stop)
        stack.callback(atexit.unregister, atexit.register(daemon.stop))
        yield stack.enter_context(connect(daemon.socket()))
