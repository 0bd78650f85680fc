"""Cutting a run or a Dask array into tasks. Each depends only on its input, so any worker can redo it."""

import dataclasses
import math
import uuid
from collections.abc import Callable
from itertools import groupby
from typing import Any, Unpack

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from gpujob.connection import Connection
from gpujob.dask import node
from gpujob.jungfrau import Calibration, ClusterFinder, ClusterOptions, Converter, ImageOptions, Run, Window
from gpujob.jungfrau.frames import blank, check_words, modules_of, source_of
from gpujob.jungfrau.options import fields_for
from gpujob.jungfrau.processing import result_layout
from gpujob.memory import Array

TASK_BYTES = 64 << 20  # of raw frames; Dask spends about a millisecond on a task

# Called on a worker for each module, with frames that show just that.
Calibrate = Callable[[Connection, Run], Calibration]


class _Share:
    """One module of the frames, or all of them. Not a dataclass, which Dask would take apart."""

    def __init__(self, frames: Run | da.Array, options: Any, window: Window, module: int | None) -> None:
        self.options, self.window, self.module = dict(options), window, module
        self.run = None
        if isinstance(frames, Run):
            self.run = (
                frames if module is None else dataclasses.replace(frames, window=window, modules=(window,))
            )

    def __dask_tokenize__(self) -> str:
        """Files may change under the same names."""
        return uuid.uuid4().hex

    def convert(self, block: Array, constants: node.Constants) -> Array:
        """Of a run, `block` has the indices of the frames."""
        frames = self.run[block[0] : block[-1] + 1] if self.run else np.require(block, np.uint16, ["C", "A"])
        with node.processor_for(Converter, self.options, self.module, constants, frames) as converter:
            return converter(frames, np.empty(*converter._layout(frames)))  # Dask may keep it: pin nothing

    def find_clusters(self, words: Array | None, constants: node.Constants) -> Array:
        frames = self.run or np.require(words, np.uint16, ["C", "A"])
        with node.processor_for(ClusterFinder, self.options, self.module, constants, frames) as finder:
            return finder(frames)


class _Preparation:
    def __init__(self, source: Calibration | Calibrate, run: Run | None) -> None:
        self.source, self.run = source, run

    def __call__(self) -> node.Constants:
        if isinstance(self.source, Calibration):
            return node.Constants(self.source)
        assert self.run
        with node.connection() as gpu:
            return node.Constants(self.source(gpu, self.run))


def _delayed(function: Callable[..., object], name: str) -> Any:
    return dask.delayed(function, name=f"{name}-{uuid.uuid4().hex}", pure=False, traverse=False)


def _whole(frames: Run | da.Array) -> Window:
    return frames.window if isinstance(frames, Run) else Window(0, 0, *frames.shape[1:])


def _check(frames: Run | da.Array, calibration: Calibration | Calibrate) -> None:
    if not isinstance(frames, Run | da.Array):
        raise TypeError("frames: must be a Run or a Dask array")
    if not isinstance(frames, Run):
        check_words(frames.dtype, frames.shape)
    if len(frames.shape) != 3 or not math.prod(frames.shape) > 0:
        raise ValueError(f"frames: must have a known shape (frames, rows, columns), not {frames.shape}")
    if not isinstance(calibration, Calibration):
        if not (callable(calibration) and isinstance(frames, Run)):
            raise TypeError("calibration: must be a Calibration, or for a Run a function that makes one")
    elif calibration.shape != frames.shape[1:]:
        raise ValueError(f"frames: have the shape {frames.shape[1:]}, but the constants {calibration.shape}")


def _shares(frames: Run | da.Array, options: Any, *, by_module: bool = True) -> list[_Share]:
    if not by_module:
        return [_Share(frames, options, _whole(frames), None)]
    modules = frames.modules if isinstance(frames, Run) else modules_of(source_of(blank(frames.shape)))
    return [_Share(frames, options, window, module) for module, window in enumerate(modules)]


def _constants(share: _Share, whole: Window, calibration: Calibration | Calibrate) -> Any:
    source = calibration[share.window.within(whole)] if isinstance(calibration, Calibration) else calibration
    return _delayed(_Preparation(source, share.run), "constants")()


def _words(frames: da.Array, share: _Share) -> da.Array:
    return frames[:, *share.window.within(_whole(frames))]


def convert(
    frames: Run | da.Array,
    calibration: Calibration | Calibrate,
    *,
    frames_per_task: int | None = None,
    **options: Unpack[ImageOptions],
) -> da.Array:
    """The images that jungfrau.Converter gives, with a chunk for each module and range of frames.

    With `track` a module's frames stay in one task, and with `geometry` a frame's modules do.
    """
    _check(frames, calibration)
    if frames_per_task is not None and frames_per_task < 1:
        raise ValueError("frames_per_task: must be at least 1")
    fields, count, whole = fields_for(ImageOptions, options), frames.shape[0], _whole(frames)
    dtype, image = result_layout(frames if isinstance(frames, Run) else blank(frames.shape), fields)
    shares = _shares(frames, options, by_module=not fields.geometry)

    group = max(fields.sum, 1)
    step = frames_per_task or TASK_BYTES // (
        2 * max(each.window.rows * each.window.columns for each in shares)
    )
    step = count if fields.track else max(step // group, 1) * group
    images = tuple(-(-min(step, count - first) // group) for first in range(0, count, step))

    def converted(share: _Share) -> da.Array:
        rows, columns = image if fields.geometry else share.window[2:]
        blocks = da.arange(count, chunks=step) if share.run else _words(frames, share).rechunk((step, -1, -1))
        return da.map_blocks(
            share.convert,
            blocks,
            _constants(share, whole, calibration),
            name=f"convert-{uuid.uuid4().hex}",
            chunks=(images, (rows,), (columns,)),
            new_axis=[1, 2] if share.run else None,
            meta=np.empty((0, 0, 0), dtype),
        )

    stacks = groupby(shares, lambda share: share.window.left)
    return da.concatenate(
        [da.concatenate(list(map(converted, stack)), axis=1) for _, stack in stacks], axis=2
    )


def _join(corners: list[tuple[int, int]], *found: Array) -> Array:
    clusters = np.concatenate(found)
    tops, lefts = np.repeat(np.array(corners, np.int16), [len(each) for each in found], axis=0).T
    clusters["y"] += tops
    clusters["x"] += lefts
    return clusters[np.argsort(clusters["frame"], kind="stable")]


def find_clusters(
    frames: Run | da.Array, calibration: Calibration | Calibrate, **options: Unpack[ClusterOptions]
) -> Delayed:
    """The clusters that jungfrau.ClusterFinder gives. It tracks the pedestals, so a module is one task."""
    _check(frames, calibration)
    result_layout(blank(frames.shape), fields_for(ClusterOptions, options))
    shares, whole = _shares(frames, options), _whole(frames)
    found = [
        _delayed(share.find_clusters, "find-clusters")(
            None if share.run else _words(frames, share), _constants(share, whole, calibration)
        )
        for share in shares
    ]
    corners = [(share.window.top - whole.top, share.window.left - whole.left) for share in shares]
    return _delayed(_join, "join-clusters")(corners, *found)
