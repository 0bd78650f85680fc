"""A connection to the daemon, through which everything else is made."""

import json
import os
import sys
from collections.abc import Mapping
from types import MappingProxyType, TracebackType
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpujob import _native, memory
from gpujob.job import Completion
from gpujob.kernel import Kernel
from gpujob.memory import Array, Buffer, Kind, Shape
from gpujob.queue import Queue
from gpujob.subscription import Subscription

Path = str | os.PathLike[str]
Keep = Literal["scratch", "constant", "durable"]

_KEPT = {"scratch": Kind.SCRATCH, "constant": Kind.CONSTANT, "durable": Kind.DURABLE}
_PRIORITIES = {"low": -1, "normal": 0, "high": 1}


def choose(name: str, word: str, choices: Mapping[str, Any]) -> Any:
    if word not in choices:
        raise ValueError(f"{name}: must be one of {', '.join(choices)}, not {word!r}")
    return choices[word]


def _socket_path(socket: Path | None) -> str:
    return _native.socket_path() if socket is None else os.fspath(socket)


def connect(socket: Path | None = None, *, name: str | None = None) -> "Connection":
    """Connects to `socket`, else $GPUJOB_SOCKET, else the system's daemon. `name` labels it in status()."""
    return Connection(_socket_path(socket), name or os.path.basename(sys.argv[0]) or "python")


def status(socket: Path | None = None) -> dict[str, Any]:
    """What `gpuctl status --json` prints."""
    return dict(json.loads(_native.query(os.fsencode(_socket_path(socket)), "status")))


class Connection:
    """Made by connect() or private(). Any thread may use it; a child of fork() connects for itself.

    Where `device` is None, it is the one that was least loaded when this connection first needed one.
    """

    def __init__(self, socket: str, name: str) -> None:
        self.socket = socket
        self._client = _native.connect(os.fsencode(socket), os.fsencode(name))
        self._kernels = {
            each["name"]: Kernel(self._client, each) for each in self._request("kernels")["kernels"]
        }
        self._queues: set[Queue] = set()
        self._own_queues: dict[int | None, Queue] = {}

    def _request(self, request: str, **fields: object) -> Any:
        return json.loads(self._client.request(json.dumps({"request": request, **fields})))

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        return MappingProxyType(self._kernels)

    def devices(self) -> list[dict[str, Any]]:
        """As docs/protocol.md describes them."""
        return list(self._request("devices")["devices"])

    def region(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        device: int | None = None,
        mapped: bool = False,
        pitched: bool = False,
    ) -> Array:
        """A zeroed array in memory shared with the daemon. Jobs use it, and its slices, without a copy.

        It lies near `device` and serves all. Kernels address a `mapped` one in place, across the bus.
        """
        return memory.region(
            self._client, Kind.MAPPED if mapped else Kind.REGION, shape, dtype, device, pitched
        )

    def buffer(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        device: int | None = None,
        keep: Keep = "scratch",
        pitched: bool = False,
    ) -> Buffer:
        """Zeroed device memory. `keep` says what becomes of it in a fault: see docs/guarantees.md."""
        kind = choose("keep", keep, _KEPT)
        return Buffer(memory.allocate(self._client, kind, shape, dtype, device, pitched), dtype)

    def upload(self, array: ArrayLike, *, device: int | None = None, keep: Keep = "constant") -> Buffer:
        """A new buffer with the contents of `array`."""
        source = np.asarray(array)
        buffer = self.buffer(source.shape, source.dtype.newbyteorder("="), device=device, keep=keep)
        self._own_queue(buffer.device).copy(buffer, source).wait()
        return buffer

    def download(self, buffer: Buffer) -> Array:
        """A new ordinary array with the contents of `buffer`. Wait for the jobs that write it first."""
        if not isinstance(buffer, Buffer):
            raise TypeError(f"buffer: must be a Buffer, not {type(buffer).__name__}")
        array = np.empty(buffer.shape, buffer.dtype)
        self._own_queue(buffer.device).copy(array, buffer)
        return array

    def open_buffer(self, name: str) -> Buffer:
        return Buffer(self._client.open(name))

    def remove_buffer(self, name: str) -> None:
        """Those who have it open are not disturbed."""
        self._request("remove", name=name)

    def named_buffers(self) -> list[dict[str, Any]]:
        return list(self._request("buffers")["buffers"])

    def device_global(self, name: str, *, device: int | None = None) -> Buffer:
        """This connection's instance of a kernel's global, which jobs get where its parameter is left out."""
        return Buffer(self._client.open_global(memory.device_number(device), name))

    def queue(
        self,
        device: int | None = None,
        *,
        depth: int = 256,
        priority: Literal["low", "normal", "high"] = "normal",
        timed: bool = False,
    ) -> Queue:
        """A queue that holds `depth` unfinished jobs. It lasts until it or the connection is closed."""
        level = choose("priority", priority, _PRIORITIES)
        native = self._client.queue(memory.device_number(device), depth, level, timed)
        queue = Queue(self._client, native, self._kernels)
        self._queues.difference_update([each for each in self._queues.copy() if each.closed])
        self._queues.add(queue)
        return queue

    def _own_queue(self, device: int | None) -> Queue:
        return self._own_queues.get(device) or self._own_queues.setdefault(device, self.queue(device))

    def run(self, kernel: str, /, **arguments: Any) -> Completion:
        """Runs one kernel and waits for it, on the device of its buffers. A queue overlaps many."""
        device = next((value.device for value in arguments.values() if isinstance(value, Buffer)), None)
        return self._own_queue(device).run(kernel, **arguments).wait()

    def subscribe(
        self, name: str, dtype: DTypeLike = np.uint8, shape: tuple[int, ...] = (-1,), *, viewer: bool = False
    ) -> Subscription:
        """Follows a published queue, and sees what each job wrote as an array of `dtype` and `shape`.

        A writer gets every job, holding up the producer if need be. A viewer gets only the latest.
        """
        return Subscription(self._client.subscribe(name, viewer), viewer, np.dtype(dtype), shape)

    def close(self) -> None:
        """Drops the jobs that have not started. Waits in other threads fail; arrays stay valid."""
        self._client.close()
        self._queues, self._own_queues = set(), {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        """Unless the block failed, first waits for every queue as Queue.wait() does."""
        try:
            for queue in () if error else self._queues.copy():
                queue.wait()
        finally:
            self.close()
