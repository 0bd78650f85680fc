"""Regions that stand in for ordinary arrays. They are reused, as making one costs far more than a copy."""

import threading
from collections import deque

import numpy as np

from gpujob import _native, memory
from gpujob.memory import Array

SMALLEST_BYTES = 1 << 16
IDLE_BYTES = 256 << 20
JOBS_AHEAD = 4  # enough to copy one input while others are uploaded and worked on


def copy_in(to: Array, source: Array) -> None:
    if source.nbytes >= SMALLEST_BYTES and source.dtype == to.dtype and source.flags.c_contiguous:
        _native.stream_copy(to, source)
    else:
        np.copyto(to, source)


class Staging:
    def __init__(self, client: _native.Client, device: int) -> None:
        self._client, self._device = client, device
        self._lock = threading.Lock()
        self._idle: list[Array] = []  # oldest first
        self._busy: deque[tuple[_native.Ticket, Array]] = deque()

    def take(self, size: int) -> Array:
        """A block of at least so many bytes, with any contents."""
        size = max(size, SMALLEST_BYTES)
        step = 1 << (size.bit_length() - 3)  # four sizes to an octave
        size = -(-size // step) * step
        with self._lock:
            oldest = self._busy[0][0] if len(self._busy) >= JOBS_AHEAD else None
        if oldest:
            oldest.wait(None)
        block = self._reuse(size)
        if block is None:
            return memory.region(self._client, memory.Kind.REGION, size, np.uint8, self._device)
        return block

    def _reuse(self, size: int) -> Array | None:
        with self._lock:
            while self._busy and self._busy[0][0].wait(0):
                self._idle.append(self._busy.popleft()[1])
            for at, block in enumerate(self._idle):
                if len(block) == size:
                    return self._idle.pop(at)
            while sum(map(len, self._idle)) > IDLE_BYTES:
                del self._idle[0]
        return None

    def give_back(self, block: Array, after: _native.Ticket) -> None:
        with self._lock:
            self._busy.append((after, block))

    def clear(self) -> None:
        self._idle, self._busy = [], deque()
