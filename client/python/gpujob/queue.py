"""Submitting jobs. The native queue takes operands that can be used where they lie; others are staged."""

import contextlib
import errno
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self

import numpy as np

from gpujob import _native, staging
from gpujob.bell import Bell
from gpujob.errors import Error, timed_out
from gpujob.job import Job
from gpujob.kernel import Kernel, check_array
from gpujob.memory import OPERANDS, Array, Buffer

_ALIGNMENT = 256

# An operand that goes through a staging region: its name, the array, the type that it must have there, and
# whether it is copied in and out.
_Detour = tuple[str, Array, np.dtype[Any], bool, bool]


class Queue:
    """Jobs on one device, which behave as if they ran one at a time, in order. Made by Connection.queue().

    Submitting returns at once unless the queue is full or the job writes to an ordinary array. Leave a job's
    regions alone until it is done. `tag` is any number that the job's completion and subscribers should get.
    """

    def __init__(self, client: _native.Client, native: _native.Queue, kernels: Mapping[str, Kernel]) -> None:
        self._client, self._native, self._kernels = client, native, kernels
        self.device = native.device()
        self.closed = False
        self._staging = staging.Staging(client, self.device)
        self._bell = Bell(native.fileno)
        self._published: Array | None = None  # kept for subscribers who have yet to come

    def run(self, kernel: str, tag: int = 0, /, **arguments: Any) -> Job:
        """Runs a kernel, with an array, a Buffer or a number for each parameter."""
        found = self._kernels.get(kernel)
        if not found:
            raise Error(errno.ENOENT, f"there is no kernel {kernel!r}; Connection.kernels lists them")
        ticket = self._native.run(found._native, tag, arguments) or self._run_staged(found, tag, arguments)
        return Job(self, ticket, found.results)

    def _run_staged(self, kernel: Kernel, tag: int, arguments: dict[str, Any]) -> _native.Ticket:
        kernel.check(arguments)
        detours = []
        for name, value in arguments.items():
            if not isinstance(value, np.ndarray) or (param := kernel.parameters[name]).access == "scalar":
                continue
            if not (self._client.holds(value) and value.flags.c_contiguous and value.dtype == param.dtype):
                copy_in = param.access != "write" or param.variable
                detours.append((name, value, param.dtype, copy_in, param.access != "read"))
        return self._submit(detours, lambda staged: self._native.run(kernel._native, tag, arguments | staged))

    def copy(self, to: Array | Buffer, source: Array | Buffer, *, tag: int = 0) -> Job:
        """Copies between arrays and buffers of one shape, with any strides, on any devices."""
        alike = isinstance(to, OPERANDS) and isinstance(source, OPERANDS) and to.dtype == source.dtype
        if alike and to.shape == source.shape and (ticket := self._native.copy(tag, to, source)):
            return Job(self, ticket)
        check_array("to", to, getattr(to, "dtype", np.dtype(np.uint8)), written=True)
        dtype = to.dtype.newbyteorder("=")
        check_array("source", source, dtype, written=False)
        if to.shape != source.shape:
            raise ValueError(f"source: has the shape {source.shape}, but to has {to.shape}")
        operands = {"to": to, "source": source}
        if dtype.hasobject:
            raise TypeError("to: holds Python objects, which cannot be shared")
        detours = [
            (name, value, dtype, name == "source", name == "to")
            for name, value in operands.items()
            if isinstance(value, np.ndarray) and not (self._client.holds(value) and value.dtype == dtype)
        ]
        return Job(
            self, self._submit(detours, lambda staged: self._native.copy(tag, *(operands | staged).values()))
        )

    def fill(self, to: Array | Buffer, value: Any, *, tag: int = 0) -> Job:
        """Sets every element of a region's array or a Buffer."""
        ticket = self._client.holds(to) and self._native.fill(tag, to, np.array(value, to.dtype).tobytes())
        if not ticket:
            raise ValueError("fill() takes a writable region or a Buffer of this connection, and one value")
        return Job(self, ticket)

    def _submit(
        self, detours: list[_Detour], submit: Callable[[dict[str, Array]], _native.Ticket | None]
    ) -> _native.Ticket:
        self._native.device()  # fails if the queue cannot be used
        offsets = [0]
        for _, array, dtype, _, _ in detours:
            offsets.append(offsets[-1] + (array.size * dtype.itemsize // _ALIGNMENT + 1) * _ALIGNMENT)
        block = self._staging.take(offsets.pop()) if detours else None
        staged: dict[str, Array] = {}
        for (name, array, dtype, is_input, _), offset in zip(detours, offsets, strict=False):
            staged[name] = np.ndarray(array.shape, dtype, block, offset)
            if is_input:
                if self._may_be_written(array):
                    self._native.wait(None)
                staging.copy_in(staged[name], array)
        ticket = submit(staged)
        if not ticket:
            raise ValueError(
                "a Buffer must belong to this connection, and for a kernel have no gaps: see Buffer.span()"
            )
        if outputs := [(array, staged[name]) for name, array, _, _, is_output in detours if is_output]:
            ticket.wait(None)
            ticket.raise_failure()
            for array, result in outputs:
                np.copyto(array, result)
        if block is not None:
            self._staging.give_back(block, ticket)
        return ticket

    def _may_be_written(self, array: Array) -> bool:
        """By an earlier job: it is an odd view of a region."""
        return array.size > 0 and self._client.holds(array[(0,) * array.ndim + (...,)])

    def mark(self, *, tag: int = 0) -> Job:
        """A job that does nothing, and so is done when all before it are."""
        return Job(self, self._native.wait_for(tag, None))

    def wait_for(self, job: Job, *, tag: int = 0) -> Job:
        """Holds up the later jobs until one of another queue is done. This thread does not wait."""
        if not isinstance(job, Job):
            raise TypeError(f"job: must be a Job, not {type(job).__name__}")
        return Job(self, self._native.wait_for(tag, job._ticket))

    def wait(self, timeout: float | None = None) -> None:
        """Waits for every job so far, and raises the first failure that has not been raised yet."""
        if not self._native.wait(timeout):
            raise timed_out("the jobs did not finish", timeout)
        self._native.raise_failure()

    def publish(self, name: str, region: Array, *, shared: bool = False, await_writer: bool = False) -> None:
        """Lets other processes follow the jobs, and read what they write to `region`."""
        self._native.publish(name, region, shared, await_writer)
        self._published = region

    def close(self) -> None:
        """Waits as wait() does, and frees the queue."""
        self._native.close()
        self.closed = True
        self._staging.clear()
        self._native.raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        """An exception, such as Ctrl-C, is not held up by unfinished jobs: the connection ends those."""
        if not error:
            self.close()
        elif self._native.wait(0):
            with contextlib.suppress(Error):
                self.close()
