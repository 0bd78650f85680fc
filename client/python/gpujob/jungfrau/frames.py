"""Raw frames: a run on disk, or an array."""

import dataclasses
import os
import threading
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike

from gpujob import _native
from gpujob.connection import Path
from gpujob.memory import Array


class DataWarning(UserWarning):
    """Something is amiss with the frames or the constants, such as lost packets, but there is a result."""


def warn(notes: Iterable[str], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=stacklevel)


def losses(report: "_native._Report") -> list[str]:
    frames, incomplete, packets, skipped, _, notes = report
    lost = f"{incomplete} of {frames} frames lost {packets} packets, whose pixels are masked"
    return notes + [lost] * bool(packets) + [f"{skipped} frame numbers are left out"] * bool(skipped)


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Window(NamedTuple):
    """A rectangle of the detector's pixels."""

    top: int
    left: int
    rows: int
    columns: int

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Its rows and columns in an array of `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.rows), slice(left, left + self.columns)


EVERYTHING = Window(0, 0, 0, 0)


@dataclasses.dataclass(frozen=True)
class Run:
    """Frames on disk, from open(). It holds no file open, and can be pickled.

    run[i] reads a frame, run[a:b] is a shorter run, and numpy.asarray(run) reads them all.
    """

    paths: tuple[str, ...]
    first: int
    count: int
    window: Window
    modules: tuple[Window, ...]  # what the window shows of each, down each column of the detector
    hg0: bool
    exposure: float  # seconds; 0 if unknown
    _stated_shape: tuple[int, int] = dataclasses.field(repr=False)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.count, self.window.rows, self.window.columns

    def __len__(self) -> int:
        return self.count

    @overload
    def __getitem__(self, key: slice) -> "Run": ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Array: ...
    def __getitem__(self, key: slice | SupportsIndex) -> "Run | Array":
        chosen = range(self.first, self.first + self.count)[key]
        if isinstance(chosen, int):
            return np.asarray(dataclasses.replace(self, first=chosen, count=1)).reshape(self.shape[1:])
        if chosen.step != 1:
            raise IndexError("a run's slices cannot have a step")
        return dataclasses.replace(self, first=chosen.start, count=len(chosen))

    def crop(self, window: tuple[int, int, int, int]) -> "Run":
        """Only these pixels of the detector, such as one of `modules`."""
        if min(window) < 0 or min(window[2:]) < 1:
            raise ValueError(f"window: {window} is not (top, left, rows, columns)")
        cropped = dataclasses.replace(self, window=Window(*window))
        return dataclasses.replace(cropped, modules=modules_of(source_of(cropped)))

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Array:
        """Pixels that no packet brought are 0xFFFF."""
        frames = np.empty(self.shape, np.uint16)
        if self.count:
            warn(_native.read_frames(source_of(self), frames))
        return frames


Frames = Run | ArrayLike


def open(*paths: Path, shape: tuple[int, int] = (0, 0)) -> Run:
    """Opens an slsReceiver run by its master file, or .npy, .dat and .bin files, one after another.

    `shape` is that of a frame in .dat and .bin, if it is not a module's.
    """
    # Other processes and later calls may have another working folder.
    whole = tuple(str(path) if "://" in str(path) else os.path.abspath(path) for path in paths)
    source = (tuple(map(os.fsencode, whole)), shape, EVERYTHING, 0, 0)
    count, window, modules, hg0, exposure, notes = _native.describe_frames(source)
    warn(notes)
    return Run(
        whole, 0, count, Window(*window), tuple(Window(*each) for each in modules), hg0, exposure, shape
    )


def check_words(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if dtype != np.uint16 and not np.can_cast(dtype, np.uint16, "equiv"):
        raise TypeError(f"frames: must be a Run, or raw words of type uint16, not {dtype}")
    if len(shape) < 2:
        raise ValueError(f"frames: must have the shape (..., rows, columns), not {shape}")


def settle(frames: Frames) -> Run | Array:
    """A run, or an array that the library can read where it lies."""
    if isinstance(frames, Run):
        return frames
    if isinstance(frames, str | os.PathLike):
        return open(frames)
    words = np.asarray(frames)
    check_words(words.dtype, words.shape)
    fit = words.dtype == np.uint16 and words.flags.c_contiguous and words.flags.aligned
    return words if fit else np.array(words, np.uint16, order="C")


def source_of(frames: Run | Array) -> "_native._Source":
    if isinstance(frames, Run):
        return (
            tuple(map(os.fsencode, frames.paths)),
            frames._stated_shape,
            frames.window,
            frames.first,
            frames.count,
        )
    return frames, (frames.shape[-2], frames.shape[-1]), EVERYTHING, 0, 0


def blank(shape: tuple[int, ...]) -> Array:
    """No frames, of this shape."""
    return np.empty((0, *shape[-2:]), np.uint16)


def modules_of(source: "_native._Source") -> tuple[Window, ...]:
    return tuple(Window(*each) for each in _native.describe_frames(source)[2])
