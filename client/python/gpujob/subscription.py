"""Following a queue that another client has published."""

import errno
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

import numpy as np

from gpujob import _native
from gpujob.bell import Bell
from gpujob.errors import Error, Overwritten, timed_out
from gpujob.memory import Array, array_over


class Frame:
    """One job of the producer. `data` lies in the producer's own pages, and is right until it is released."""

    def __init__(self, native: _native.Frame, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._native = native
        self.number, size, (self.tag, self.results, times, _), self.error = native.describe()
        self.submitted_ns, self.started_ns, self.finished_ns, self.device_ns = times
        self.data: Array | None = None  # if the job failed or wrote nothing to the region
        if size:
            self.data = array_over(native, (size,), np.uint8).view(dtype).reshape(shape)

    def release(self) -> None:
        """Done with this frame and the earlier ones. A viewer gets Overwritten if it changed meanwhile."""
        try:
            self._native.release()
        except Error as error:
            if error.errno == errno.ESTALE:
                raise Overwritten(*error.args) from None
            raise


class Subscription:
    """Made by Connection.subscribe(). A loop over it releases each frame as it goes on to the next."""

    def __init__(
        self, native: _native.Subscription, viewer: bool, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> None:
        self._native, self._viewer, self._dtype, self._shape = native, viewer, dtype, shape
        self._bell = Bell(native.fileno)
        self._arrived: deque[_native.Frame] = deque()  # so that a task that is cancelled loses none

    def next(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None after the last one of a producer that has gone."""
        try:
            native = self._arrived.popleft() if self._arrived else self._native.next(timeout)
        except Error as error:
            if error.errno == errno.EPIPE:
                return None
            raise
        if not native:
            raise timed_out("no frame came", timeout)
        return Frame(native, self._dtype, self._shape)

    def _poll(self) -> None:
        if not self._arrived and (native := self._native.next(0)):
            self._arrived.append(native)

    def __iter__(self) -> Iterator[Frame]:
        while frame := self.next():
            yield frame
            if not self._viewer:
                frame.release()

    async def __aiter__(self) -> AsyncIterator[Frame]:
        while True:
            try:
                await self._bell.until(lambda: bool(self._arrived), self._poll)
            except Error as error:
                if error.errno == errno.EPIPE:
                    return
                raise
            if self._arrived:
                yield (frame := Frame(self._arrived.popleft(), self._dtype, self._shape))
                if not self._viewer:
                    frame.release()

    def close(self) -> None:
        """The producer no longer waits for this subscriber."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
