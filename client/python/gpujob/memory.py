"""Regions, which are NumPy arrays, and buffers, which stand for arrays on a device."""

import enum
import functools
import math
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpujob import _native

Array = NDArray[Any]
Shape = SupportsIndex | Sequence[SupportsIndex]
Index = SupportsIndex | slice | EllipsisType

ANY_DEVICE = -1


class Kind(enum.IntEnum):
    """As enum gpujob_memory_kind."""

    SCRATCH = 0
    CONSTANT = 1
    DURABLE = 2
    REGION = 3
    MAPPED = 4


@functools.cache
def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def _name_of(dtype: np.dtype[Any]) -> str | None:
    """None for a record or the like, which the daemon knows only by its size."""
    if dtype.hasobject or not dtype.isnative or not 0 < dtype.itemsize < 1 << 31:
        raise TypeError(f"dtype: {dtype} cannot be shared; it must be plain data in the machine's byte order")
    if dtype.kind == "b":
        return "bool"
    return f"{dtype.kind}{dtype.itemsize * 8}" if dtype.kind in "uifc" and dtype.char not in "gG" else None


def device_number(device: int | None) -> int:
    if device is not None and device < 0:
        raise ValueError("device: must be an index from 0 up, or None for the least loaded one")
    return ANY_DEVICE if device is None else device


def allocate(
    client: _native.Client,
    kind: Kind,
    shape: Shape,
    dtype: DTypeLike,
    device: int | None,
    pitched: bool = False,
) -> _native.Memory:
    element = np.dtype(dtype)
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    if not all(0 <= extent < 1 << 63 for extent in extents):
        raise ValueError(f"shape: {extents} has an extent that is negative or too large")
    name = _name_of(element)
    item_size = 0 if name else element.itemsize
    return client.allocate(device_number(device), kind, name, item_size, extents, pitched)


def array_over(owner: Any, shape: tuple[int, ...], dtype: DTypeLike, strides: Any = None) -> Array:
    """Unlike np.frombuffer(), this leaves no memoryview in between that could be released."""
    return np.ndarray(shape, dtype, buffer=owner, strides=strides)


def region(
    client: _native.Client,
    kind: Kind,
    shape: Shape,
    dtype: DTypeLike,
    device: int | None,
    pitched: bool = False,
) -> Array:
    memory = allocate(client, kind, shape, dtype, device, pitched)
    *_, extents, pitches = memory.describe()
    return array_over(memory, extents, dtype, pitches)


class Buffer:
    """Device memory, or a box within it. It is freed when nothing refers to it and its jobs are done."""

    __slots__ = ("_memory", "_offset", "device", "dtype", "shape", "strides")

    def __init__(self, memory: _native.Memory, dtype: DTypeLike | None = None) -> None:
        self._memory = memory
        self.device, name, item_size, self._offset, self.shape, self.strides = memory.describe()
        if dtype is None:
            dtype = dtype_named(name) if name else np.uint8 if item_size == 1 else f"V{item_size}"
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __repr__(self) -> str:
        return f"<gpujob.Buffer {self.dtype}{list(self.shape)} on device {self.device}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: object, **options: object) -> Array:
        raise TypeError("a Buffer is on the device; get its contents with download()")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Buffer":
        """The box that integers and slices with positive steps select, without a copy."""
        indices = list(key) if isinstance(key, tuple) else [key]
        rest = next((at for at, index in enumerate(indices) if index is ...), len(indices))
        del indices[rest : rest + 1]
        if len(indices) > len(self.shape):
            raise IndexError(f"too many indices for {self}")
        indices[rest:rest] = [slice(None)] * (len(self.shape) - len(indices))

        offset, shape, strides = self._offset, [], []
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            if not isinstance(index, slice | SupportsIndex):
                raise IndexError(f"a Buffer is indexed by integers and slices, not by {index!r}")
            chosen = range(extent)[index]
            if isinstance(chosen, int):
                offset += chosen * stride
                continue
            if chosen.step < 0:
                raise IndexError("a Buffer's slices must have positive steps")
            offset += chosen.start * stride if chosen else 0
            shape.append(len(chosen))
            strides.append(chosen.step * stride if len(chosen) > 1 else stride)
        part = self._memory.part(self.dtype.itemsize, offset, tuple(shape), tuple(strides))
        return Buffer(part, self.dtype)

    def span(self, dtype: DTypeLike | None = None) -> "Buffer":
        """From the first byte to the last as one flat axis, with any padding, and perhaps as another type."""
        element = self.dtype if dtype is None else np.dtype(dtype)
        _name_of(element)
        last = sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        count = (last + self.dtype.itemsize) // element.itemsize if self.size else 0
        return Buffer(
            self._memory.part(element.itemsize, self._offset, (count,), (element.itemsize,)), element
        )

    def name(self, name: str, *, shared: bool = False, replace: bool = False) -> None:
        """Has the daemon keep the buffer for this user's clients, or if `shared` for all. Fill it first."""
        self._memory.name(name, shared, replace)


OPERANDS = (np.ndarray, Buffer)
