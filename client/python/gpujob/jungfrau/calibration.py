"""A detector's constants, from darks, files or arrays."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpujob import _native
from gpujob.connection import Connection, Path
from gpujob.jungfrau.frames import Frames, Run, blank, is_main_thread, losses, settle, source_of, warn
from gpujob.memory import Array

STAGES = 3
USER_BIT = 1

Paths = Path | Sequence[Path]


def _maps(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    maps = np.asarray(value)
    if maps.dtype.kind not in "fiu":
        raise TypeError(f"{name}: must be an array of real numbers, not of {maps.dtype}; load() reads files")
    if maps.shape != shape:
        raise ValueError(f"{name}: must have the shape {shape}, for G0, G1 and G2, not {maps.shape}")
    return np.require(maps, np.float64, ["C", "A"])


def _mask(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    mask = np.asarray(value)
    if mask.dtype.kind not in "biu":
        raise TypeError(
            f"mask: must be an array of integers or bools, not of {mask.dtype}; load() reads files"
        )
    if mask.shape != shape:
        raise ValueError(f"mask: must have the shape {shape}, not {mask.shape}")
    return np.require(mask if mask.dtype == np.uint32 else (mask != 0) * USER_BIT, np.uint32, ["C", "A"])


@dataclasses.dataclass(init=False, eq=False)
class Calibration:
    """Maps of the shape (3, rows, columns), for G0, G1 and G2. `rms` may be G0's alone."""

    pedestal: Array  # ADU
    gain: Array | None  # ADU/keV; without it results are in ADU
    rms: Array | None  # ADU; needed for tracking and clusters
    mask: Array | None  # (rows, columns); 0 for a good pixel
    darks: tuple[int, int, int]  # the frames that calibrate() found in each stage

    def __init__(
        self,
        pedestal: ArrayLike,
        gain: ArrayLike | None = None,
        rms: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        darks: tuple[int, int, int] = (0, 0, 0),
    ) -> None:
        shape = np.shape(pedestal)[-2:]
        if rms is not None and np.ndim(rms) == 2:
            rms = np.stack([np.asarray(rms), np.zeros_like(rms), np.zeros_like(rms)])
        self.pedestal = _maps("pedestal", pedestal, (STAGES, *shape))
        self.gain = None if gain is None else _maps("gain", gain, (STAGES, *shape))
        self.rms = None if rms is None else _maps("rms", rms, (STAGES, *shape))
        self.mask = None if mask is None else _mask(mask, shape)
        self.darks = darks

    @property
    def shape(self) -> tuple[int, int]:
        """Of a frame."""
        return self.pedestal.shape[-2], self.pedestal.shape[-1]

    def __getitem__(self, pixels: tuple[slice, slice]) -> Self:
        """The constants of these rows and columns."""
        maps = {name: getattr(self, name) for name in ("pedestal", "gain", "rms", "mask")}
        return dataclasses.replace(
            self, **{name: each[..., *pixels] for name, each in maps.items() if each is not None}
        )

    def save(self, path: Path, *, replace: bool = False) -> None:
        """Writes all but the gains to an HDF5 pedestal file in jungfrau_utils' layout."""
        _native.save_constants(self._described(), source_of(blank(self.shape)), os.fsencode(path), replace)

    def _described(self) -> "_native._Constants":
        now = dataclasses.replace(self)  # checks the fields again, which may have been assigned to
        return now.shape, now.pedestal, now.rms, now.gain, now.mask, now.darks


def _fields(constants: "_native._Constants") -> dict[str, Any]:
    shape, *maps, mask, _ = constants
    fields = {"pedestal": maps[0], "rms": maps[1], "gain": maps[2]}
    arrays = {name: np.ndarray((STAGES, *shape), np.float64, data) for name, data in fields.items() if data}
    return arrays | ({"mask": np.ndarray(shape, np.uint32, mask)} if mask else {})


def _encoded(paths: Paths | None) -> tuple[bytes, ...]:
    if isinstance(paths, np.ndarray):
        raise TypeError("constants are named by their files here; Calibration() takes arrays")
    return tuple(map(os.fsencode, [paths] if isinstance(paths, str | os.PathLike) else paths or ()))


def _read(
    frames: Run | Array,
    pedestal: Paths | None,
    gain: Paths | None,
    rms: Path | None,
    mask: Path | None,
    hg0: bool,
) -> dict[str, Any]:
    stages = _encoded(pedestal)
    if len(stages) not in (0, 1, STAGES):
        raise ValueError("pedestal: must be one file, or one for each of G0, G1 and G2")
    g0, g1, g2, *_ = *stages, None, None, None
    rms_path, mask_path = (next(iter(_encoded(path)), None) for path in (rms, mask))
    return _fields(
        _native.load_constants(source_of(frames), g0, g1, g2, rms_path, _encoded(gain), mask_path, hg0)
    )


def load(
    frames: Frames,
    pedestal: Paths,
    gain: Paths | None = None,
    *,
    rms: Path | None = None,
    mask: Path | None = None,
    hg0: bool = False,
) -> Calibration:
    """Reads the constants for the pixels that `frames` show, from .h5, .npy or .bin files.

    `pedestal` is one file or one for each stage; an HDF5 file brings its rms and mask. `gain` is one file or
    one for each module. `hg0` takes the HG0 maps even if the frames do not say so.
    """
    return Calibration(**_read(settle(frames), pedestal, gain, rms, mask, hg0))


def calibrate(
    gpu: Connection,
    darks: Frames,
    gain: Paths | Array | None = None,
    *,
    mask: Path | Array | None = None,
    run: Frames | None = None,
    stages: ArrayLike | None = None,
    max_rms: float = 100,
    hg0: bool = False,
    device: int | None = None,
) -> Calibration:
    """Makes pedestals, rms and a mask from dark frames, and adds `gain` and `mask`, which may be files.

    With `run`, the darks are checked against it and cut to its pixels. `stages` has 0, 1 or 2 for each frame,
    or -1 to skip it; by default its words tell.
    """
    darks = settle(darks)
    shown = darks if run is None else settle(run)
    hg0 = hg0 or (isinstance(darks, Run) and darks.hg0)
    if isinstance(darks, Run) and not darks:
        raise ValueError("darks: there are no frames")
    if not max_rms > 0:
        raise ValueError("max_rms: must be above 0")
    arrays = {name: each for name, each in (("gain", gain), ("mask", mask)) if isinstance(each, np.ndarray)}
    gain_files, mask_file = (
        (None if isinstance(gain, np.ndarray) else gain),
        (None if isinstance(mask, np.ndarray) else mask),
    )
    given = _read(shown, None, gain_files, None, mask_file, hg0) | arrays
    codes = None if stages is None else np.clip(stages, -1, STAGES).astype(np.uint8).ravel()
    constants, report, notes = gpu._client.calibrate(
        source_of(darks), source_of(shown), max_rms, hg0, codes, device, is_main_thread()
    )
    warn(notes + losses(report))
    found = _fields(constants)
    if "mask" in given:
        found["mask"] |= (_mask(given.pop("mask"), constants[0]) != 0) * np.uint32(USER_BIT)
    return Calibration(**found, **given, darks=constants[-1])
