"""A job that was submitted, and what comes back for it."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

from gpujob import _native
from gpujob.errors import timed_out

if TYPE_CHECKING:
    from gpujob.queue import Queue


class Completion(NamedTuple):
    """Times are those of time.monotonic_ns()."""

    tag: int
    results: dict[str, int]  # the counts that the kernel's manifest names
    submitted_ns: int
    started_ns: int
    finished_ns: int
    device_ns: int  # on a timed queue: how long the device worked on it
    writer_left: bool  # of a published queue, since the job before


class Job:
    """Wait for it, await it, or drop it: then its queue's wait() reports a failure."""

    __slots__ = ("_queue", "_results", "_ticket")

    def __init__(self, queue: "Queue", ticket: _native.Ticket, results: tuple[str, ...] = ()) -> None:
        self._queue = queue
        self._ticket = ticket
        self._results = results

    def done(self) -> bool:
        return self._ticket.wait(0)

    def wait(self, timeout: float | None = None) -> Completion:
        """Raises the job's error if it failed, and Timeout if it is still not done after so many seconds."""
        ticket = self._ticket
        if not ticket.wait(timeout):
            raise timed_out("the job did not finish", timeout)
        ticket.raise_failure()
        tag, counts, times, writer_left = ticket.completion()
        return Completion(tag, dict(zip(self._results, counts, strict=False)), *times, writer_left)

    def __await__(self) -> Generator[Any, None, Completion]:
        if not self._ticket.is_reaped():
            queue = self._queue
            yield from queue._bell.until(self._ticket.is_reaped, queue._native.poll).__await__()
        return self.wait()
