"""Waiting under asyncio, on the descriptor of a queue or a subscription."""

import asyncio
import os
from collections.abc import Callable

# A blocking wait elsewhere in the program can take the ring that was meant for the event loop.
LOOK_AGAIN_SECONDS = 0.02


class _Listener:
    """The tasks of one event loop that wait on one descriptor."""

    def __init__(self, loop: asyncio.AbstractEventLoop, fd: int, poll: Callable[[], None]) -> None:
        self.waiting: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._loop, self._poll = loop, poll
        self._fd = os.dup(fd)  # the original may be closed under us
        self._timer = loop.call_later(LOOK_AGAIN_SECONDS, self._tick)
        loop.add_reader(self._fd, self.look)

    def _tick(self) -> None:
        self._timer = self._loop.call_later(LOOK_AGAIN_SECONDS, self._tick)
        self.look()

    def look(self) -> None:
        failure = None
        try:
            self._poll()
        except OSError as error:
            failure = error
        for future, is_ready in self.waiting.items():
            if future.done():
                continue
            if is_ready():
                future.set_result(None)
            elif failure:
                future.set_exception(failure)

    def close(self) -> None:
        self._timer.cancel()
        self._loop.remove_reader(self._fd)
        os.close(self._fd)


class Bell:
    def __init__(self, fileno: Callable[[], int]) -> None:
        self._fileno = fileno
        self._listeners: dict[asyncio.AbstractEventLoop, _Listener] = {}

    async def until(self, is_ready: Callable[[], bool], poll: Callable[[], None]) -> None:
        """`poll` takes in what has happened, and so arms the descriptor. `is_ready` only looks."""
        loop = asyncio.get_running_loop()
        listener = self._listeners.get(loop)
        if not listener:
            listener = self._listeners[loop] = _Listener(loop, self._fileno(), poll)
        future = loop.create_future()
        listener.waiting[future] = is_ready
        try:
            listener.look()
            await future
        finally:
            del listener.waiting[future]
            if not listener.waiting:
                self._listeners.pop(loop).close()
