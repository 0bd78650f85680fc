#!/usr/bin/env python3
"""Times JUNGFRAU conversion by aare, by tuned numpy and through gpujobd, each on one thread.

FOLDER holds one module's frames and calibration from Jungfraujoch's test data: mod5_raw*.bin,
mod5_pedeG0.bin to mod5_pedeG2.bin, and gain_recovered.bin.gz. Needs numpy and aare.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aare
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Converter = Callable[[Array, Array], Array]  # (raw frames, room for the result) -> the result

SHAPE = (512, 1024)
FRAMES = 256  # of 1 MiB each, so that no cache holds them
PASSES = 5
PHOTON_ENERGY = 12.4
DTYPES = {"f32": "float32", "i16": "int16", "i32": "int32"}
ADC_BITS = 0x3FFF


@dataclass
class Module:
    frames: Array
    pedestal: Array
    gain: Array

    def gain_for(self, dtype: np.dtype[Any]) -> Array:
        """ADU per keV for floats, and per photon for integers."""
        return (self.gain * (1 if dtype.kind == "f" else PHOTON_ENERGY)).astype(np.float32)


def read_module(folder: Path) -> Module:
    def stack(pattern: str, dtype: str) -> Array:
        paths = sorted(folder.glob(pattern))
        if not paths:
            raise FileNotFoundError(f"{folder} has no {pattern}")
        return np.stack([np.fromfile(path, dtype).reshape(SHAPE) for path in paths])

    frames, pedestal = stack("mod5_raw*.bin", "<u2"), stack("mod5_pedeG?.bin", "<f4")
    gain = np.frombuffer(gzip.decompress((folder / "gain_recovered.bin.gz").read_bytes()), "<f8")
    return Module(frames, pedestal, gain.reshape(3, *SHAPE))


def numpy_converter(module: Module, dtype: np.dtype[Any]) -> Converter:
    """Converts everything as G0, in pieces that stay in the cache, and then patches the other words."""
    piece = 1 << 16
    pedestal = module.pedestal.reshape(3, -1)
    scale = 1 / module.gain_for(dtype).reshape(3, -1)
    pixels = pedestal.shape[1]
    scratch = np.empty(piece, np.float32)
    switched = np.empty(pixels, np.bool_)
    integers = dtype.kind != "f"

    def convert(frames: Array, room: Array) -> Array:
        for raw, out in zip(frames.reshape(-1, pixels), room.reshape(-1, pixels), strict=True):
            for first in range(0, pixels, piece):
                part = slice(first, first + piece)
                np.copyto(scratch, raw[part])
                np.greater(raw[part], ADC_BITS, out=switched[part])
                scratch[:] -= pedestal[0, part]
                np.multiply(scratch, scale[0, part], out=scratch if integers else out[part])
                if integers:
                    np.copyto(out[part], np.rint(scratch, out=scratch), casting="unsafe")
            at = np.flatnonzero(switched)
            stage = np.minimum(raw[at] >> 14, 2)
            values = ((raw[at] & ADC_BITS) - pedestal[stage, at]) * scale[stage, at]
            out[at] = np.rint(values) if integers else values
        return room

    return convert


def aare_converter(module: Module, dtype: np.dtype[Any]) -> Converter:
    """aare allocates its own result, and only floats; numpy rounds them."""
    gain = module.gain_for(dtype)

    def convert(frames: Array, room: Array) -> Array:
        values: Array = aare.apply_calibration(frames, pd=module.pedestal, cal=gain, n_threads=1)
        if values.dtype == dtype:
            return values
        np.copyto(room, np.rint(values, out=values), casting="unsafe")
        return room

    return convert


PEERS = {"aare": aare_converter, "numpy": numpy_converter}


def check_agreement(converters: list[Converter], frames: Array, dtype: np.dtype[Any]) -> None:
    first, *others = (convert(frames, np.empty(frames.shape, dtype)) for convert in converters)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-6, atol=0 if dtype.kind == "f" else 1)


def best_rate(convert: Converter, frames: Array, room: Array) -> float:
    """Frames per second of processor time, in the best pass at the best number of frames per call."""
    seconds = []
    for batch in (1, 4, 32):
        for _ in range(PASSES):
            start = time.process_time()
            for first in range(0, len(frames), batch):
                convert(frames[first : first + batch], room[first : first + batch])
            seconds.append(time.process_time() - start)
    return len(frames) / min(seconds)


def peer_rates(module: Module, dtype: np.dtype[Any]) -> dict[str, float]:
    converters = {name: make(module, dtype) for name, make in PEERS.items()}
    check_agreement(list(converters.values()), module.frames, dtype)
    frames = np.resize(module.frames, (FRAMES, *SHAPE))
    room = np.ones(frames.shape, dtype)
    return {name: best_rate(convert, frames, room) for name, convert in converters.items()}


def gpujob_rates(gpuctl: str, module: Module, dtype: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [gpuctl, "bench", "jungfrau", "--json", "--dtype", dtype]
        for name, array in vars(module).items():
            path = f"{folder}/{name}.npy"
            np.save(path, array)
            command += [f"--{name}", path]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rates = {case["name"]: case["value"] for case in map(json.loads, output.splitlines())}
    return {name: rates[name] for name in ("jungfrau/1", "jungfrau/32")}


def compare(gpuctl: str, module: Module, dtype: str) -> None:
    ours = gpujob_rates(gpuctl, module, dtype)
    peers = peer_rates(module, np.dtype(DTYPES[dtype]))
    fastest = max(peers, key=peers.__getitem__)
    print(f"To {dtype}, frames/s:")
    for name, rate in peers.items():
        print(f"  {name:<20}{rate:8,.0f}")
    for name, rate in ours.items():
        print(f"  gpujob {name:<13}{rate:8,.0f}  {rate / peers[fastest]:.1f}x {fastest}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument(
        "--gpuctl", default=str(Path(__file__).resolve().parents[2] / "build/release/bin/gpuctl")
    )
    parser.add_argument("--dtype", choices=DTYPES, action="append", help="default: f32 and i16")
    args = parser.parse_args()
    try:
        module = read_module(args.folder)
        for dtype in args.dtype or ["f32", "i16"]:
            compare(args.gpuctl, module, dtype)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"peers.py: {error}")


if __name__ == "__main__":
    main()
