"""Arrays for the results of a call that is made again and again.

They are regions, so kernels write them in place. A region is used again once no array refers to it.
"""

import contextlib
import math
import os
import weakref
from collections import deque
from typing import Any

import numpy as np

from gpujob import _native, memory
from gpujob.errors import Error
from gpujob.memory import Array

# A loop holds the last result while it asks for the next. A caller who keeps them all gets ordinary arrays.
MOST_REGIONS = 3
LARGEST_BYTES = 512 << 20

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Results:
    """Needs no lock, since a region is taken and given back in single steps."""

    def __init__(self, client: _native.Client, device: int | None) -> None:
        self._client, self._device = client, device
        self._size = 0  # of the last result
        self._idle: deque[_native.Memory] = deque()
        self._lent: set[weakref.finalize[Any, Any]] = set()

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array with any contents. Making a region pays only if the size has come before."""
        size = math.prod(shape) * dtype.itemsize
        repeated, self._size = size == self._size, size
        self._lent = {lease for lease in self._lent.copy() if lease.alive}
        region = self._reuse(size)
        if not region and repeated and 0 < size <= LARGEST_BYTES and len(self._lent) < MOST_REGIONS:
            with contextlib.suppress(Error):  # such as a limit on pinned memory
                region = memory.allocate(self._client, memory.Kind.REGION, size, np.uint8, self._device)
        if not region:
            return np.empty(shape, dtype)
        array = memory.array_over(region, shape, dtype)  # every view of it will refer to it
        lease = weakref.finalize(array, _give_back, self._idle, region, _forks)
        lease.atexit = False
        self._lent.add(lease)
        return array

    def _reuse(self, size: int) -> _native.Memory | None:
        """Frees those of another size."""
        with contextlib.suppress(IndexError):
            while len(memoryview(region := self._idle.pop())) != size:
                pass
            return region
        return None


def _give_back(idle: deque[_native.Memory], region: _native.Memory, forks: int) -> None:
    """A child of fork() may still be reading it."""
    if forks == _forks:
        idle.append(region)
