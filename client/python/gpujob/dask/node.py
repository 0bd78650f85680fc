"""What a worker process keeps between tasks: its connection, and processors that have their constants."""

import atexit
import contextlib
import fcntl
import hashlib
import os
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

import gpujob
from gpujob.jungfrau import Calibration, ClusterFinder, Converter, Run
from gpujob.memory import Array

P = TypeVar("P", Converter, ClusterFinder)

MOST_IDLE = 64  # processors, each with some 25 MiB of regions for a module


class Constants:
    """A calibration, and a name that only its contents have."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration
        digest = hashlib.sha256(repr(calibration.shape).encode())
        for each in calibration._described()[1:5]:
            digest.update(b"-" if each is None else b"+" + hashlib.sha256(each).digest())
        self.digest = digest.hexdigest()

    def __sizeof__(self) -> int:
        """So that Dask weighs the cost of moving it."""
        return sum(getattr(each, "nbytes", 0) for each in vars(self.calibration).values())


class _Node:
    def __init__(self) -> None:
        self.gpu = gpujob.connect(name="dask")
        self.devices = len(self.gpu.devices())
        self.idle: list[tuple[str, Any]] = []  # by name, the longest unused first

    def take(self, name: str) -> Any:
        found = next((at for at, (other, _) in enumerate(self.idle) if other == name), None)
        return None if found is None else self.idle.pop(found)[1]

    def keep(self, name: str, processor: object) -> None:
        self.idle = [*self.idle, (name, processor)][-MOST_IDLE:]


_node: _Node | None = None
_lock = threading.Lock()


def _forget_parent() -> None:
    global _node, _lock
    _node, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)


@atexit.register
def release() -> None:
    """Frees what this process keeps in its daemon, once its tasks end. Use it as client.run(release)."""
    global _node
    with _lock:
        if _node:
            _node.idle.clear()
        _node = None


@contextlib.contextmanager
def _connected() -> Iterator[_Node]:
    global _node
    with _lock:
        _node = _node or _Node()
        node = _node
    try:
        yield node
    except gpujob.Disconnected:
        if node is _node:
            release()  # a task that is tried again finds the new daemon
        raise


@contextlib.contextmanager
def connection() -> Iterator[gpujob.Connection]:
    with _connected() as node:
        yield node.gpu


@contextlib.contextmanager
def _alone_on_node(socket: str) -> Iterator[None]:
    """Unlike a lock of Dask's, this is free the moment its holder is killed."""
    folder = os.open(os.path.dirname(os.path.abspath(socket)), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


@contextlib.contextmanager
def processor_for(
    kind: type[P], options: dict[str, Any], module: int | None, constants: Constants, frames: Run | Array
) -> Iterator[P]:
    """All processors of a node that have the same name use one copy of the constants."""
    with _connected() as node:
        if module is not None and options.get("device") is None:
            options = options | {"device": module % node.devices}
        processor = kind(node.gpu, constants.calibration, **options)
        window = frames.window if isinstance(frames, Run) else None
        name = hashlib.sha256(repr((constants.digest, processor._fields, window)).encode()).hexdigest()[:32]
        with _lock:
            kept = node.take(name)
        if kept:
            processor = kept
            processor.reset()
        else:
            with _alone_on_node(node.gpu.socket):
                processor._prepare(frames, f"dask.{name}")
        yield processor
        with _lock:
            node.keep(name, processor)
