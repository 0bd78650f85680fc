"""From raw frames to images, lists of lit pixels, or clusters."""

import math
import os
import threading
from typing import Any, NamedTuple, Unpack

import numpy as np

from gpujob import _native
from gpujob.connection import Connection, Path
from gpujob.jungfrau.calibration import Calibration
from gpujob.jungfrau.frames import Frames, Run, blank, is_main_thread, losses, settle, source_of, warn
from gpujob.jungfrau.options import ClusterOptions, Fields, ImageOptions, SparseOptions, fields_for
from gpujob.memory import Array, dtype_named
from gpujob.results import Results

_RESULT = np.dtype(
    [(name, "u8") for name in ("number", "bunch_id", "missing_packets", "frames", "entries", "lit", "vetoed")]
    + [(name, "i8") for name in ("g1", "g2", "saturated", "invalid", "total")]
    + [("maximum", "f8")]
)


class Report(NamedTuple):
    frames: int
    incomplete_frames: int  # those that lack packets
    missing_packets: int
    skipped_frames: int  # numbers that the run leaves out
    seconds: float
    results: Array  # a record for each image or list


def result_layout(frames: Run | Array, fields: Fields) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Of one image, or for lists of a row as the library has it."""
    name, shape = _native.result_layout(source_of(frames), fields)
    return dtype_named(name), shape[1:]


class _Processor:
    """Keeps the constants, and the tracked pedestals, on the devices from the first call until it is dropped.

    Threads that share one take turns.
    """

    def __init__(self, gpu: Connection, calibration: Calibration, fields: Fields) -> None:
        if not isinstance(gpu, Connection) or not isinstance(calibration, Calibration):
            raise TypeError(f"{type(self).__name__}() takes a Connection and a Calibration")
        self._client, self._fields, self._shape = gpu._client, fields, calibration.shape
        self._constants: _native._Constants | None = calibration._described()
        self._native: _native.Processor | None = None
        self._lock, self._pid = threading.RLock(), os.getpid()
        self.report: Report | None = None  # of the latest call
        result_layout(blank(self._shape), fields)

    def _turn(self) -> "threading.RLock":
        """After fork() the lock's holder may be gone. The child is refused further on."""
        return self._lock if os.getpid() == self._pid else threading.RLock()

    def _prepare(self, frames: Run | Array, share: str = "") -> _native.Processor:
        """Only frames can tell where the modules' edges are."""
        if self._constants:
            self._native = self._client.processor(source_of(frames), self._constants, self._fields, share)
            self._constants = None
        assert self._native
        return self._native

    def _note(self, report: "_native._Report", records: bytearray) -> Report:
        self.report = Report(*report[:5], np.frombuffer(records, _RESULT))
        warn(losses(report), stacklevel=5)
        return self.report

    def _collect(self, frames: Run | Array, images: object) -> bytearray:
        if frames.shape[-2:] != self._shape:
            raise ValueError(f"frames: have the shape {frames.shape[-2:]}, but the constants {self._shape}")
        if not math.prod(frames.shape):
            self._note((0, 0, 0, 0, 0, []), bytearray())
            return bytearray()
        with self._turn():
            report, records, rows = self._prepare(frames).collect(source_of(frames), images, is_main_thread())
            self._note(report, records)
        return rows

    def write(self, frames: Frames, path: Path, *, replace: bool = False) -> Report:
        """Streams the results to a .h5, .nxs, .npy, .png or .clust file, as gpuctl does."""
        frames = settle(frames)
        if not math.prod(frames.shape):
            raise ValueError("frames: there are none")
        inputs = os.fsencode("\n".join(frames.paths) if isinstance(frames, Run) else "an array")
        with self._turn():
            native = self._prepare(frames)
            report, records, _ = native.write(
                source_of(frames), os.fsencode(path), replace, inputs, is_main_thread()
            )
            return self._note(report, records)

    def drift(self) -> Array:
        """How far tracking has moved each G0 pedestal, in ADU. It goes on from one call to the next."""
        drift = np.zeros(self._shape, np.float32)
        with self._turn():
            if self._native:
                self._native.drift(drift)
        return drift

    def reset(self) -> None:
        """Starts the tracking afresh."""
        with self._turn():
            if self._native:
                self._native.reset()


class Converter(_Processor):
    """Call it with frames to get images: in ADU, with gains in keV, or with `photon_energy` in photons."""

    def __init__(self, gpu: Connection, calibration: Calibration, **options: Unpack[ImageOptions]) -> None:
        super().__init__(gpu, calibration, fields_for(ImageOptions, options))
        self._results = Results(gpu._client, self._fields.device)

    def _layout(self, frames: Run | Array) -> tuple[tuple[int, ...], np.dtype[Any]]:
        dtype, image = result_layout(frames, self._fields)
        leading = frames.shape[:-2]
        if self._fields.sum > 1:
            leading = (-(-math.prod(leading) // self._fields.sum),)
        return (*leading, *image), dtype

    def __call__(self, frames: Frames, out: Array | None = None) -> Array:
        """The leading axes stay as they are, unless frames are summed. Regions are used in place."""
        frames = settle(frames)
        shape, dtype = self._layout(frames)
        if out is None:
            out = self._results.take(shape, dtype)
        elif not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (shape, dtype):
            raise ValueError(f"out: must be an array of {dtype} with the shape {shape}")
        elif not out.flags.carray or (not isinstance(frames, Run) and np.may_share_memory(frames, out)):
            raise ValueError("out: must be writable and contiguous, and lie apart from the frames")
        self._collect(frames, out)
        return out


class Sparsifier(_Processor):
    """Call it with frames to get a record for each lit pixel: `frame`, `pixel` (flat) and `photons`."""

    def __init__(self, gpu: Connection, calibration: Calibration, **options: Unpack[SparseOptions]) -> None:
        super().__init__(gpu, calibration, fields_for(SparseOptions, options))

    def __call__(self, frames: Frames) -> Array:
        rows = self._collect(settle(frames), bytearray())
        return np.frombuffer(rows, [("frame", "i8"), ("pixel", "i4"), ("photons", "i4")])


class ClusterFinder(_Processor):
    """Call it with frames to get a record for each cluster: `frame`, `x`, `y`, and `data` in eV or ADU."""

    def __init__(self, gpu: Connection, calibration: Calibration, **options: Unpack[ClusterOptions]) -> None:
        super().__init__(gpu, calibration, fields_for(ClusterOptions, options))

    def __call__(self, frames: Frames) -> Array:
        size = self._fields.size or 3
        rows = self._collect(settle(frames), bytearray())
        return np.frombuffer(rows, [("frame", "i8"), ("x", "i2"), ("y", "i2"), ("data", "i4", (size, size))])
