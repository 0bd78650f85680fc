#!/usr/bin/env python3
"""Times JUNGFRAU conversion, calibration and clusters in other programs and through gpujobd, on one thread.

FOLDER holds one module's frames and calibration from Jungfraujoch's test data: mod5_raw*.bin,
mod5_pedeG0.bin to mod5_pedeG2.bin, and gain_recovered.bin.gz. Needs numpy and aare, and times
jungfrau_utils too if that is installed.
"""

import argparse
import gzip
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import aare
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Converter = Callable[[Array, Array], Array]  # (raw frames, room for the result) -> the result

SHAPE = (512, 1024)
FRAMES = 256  # of 1 MiB each, so that no cache holds them
PASSES = 3
PHOTON_ENERGY = 12.4
DTYPES = {"f32": "float32", "i16": "int16", "i32": "int32"}
ADC_BITS = 0x3FFF
NOISE = 12  # ADU, in simulated frames
PHOTONS = 1000  # in a simulated frame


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


def jungfrau_utils_converter(module: Module, dtype: np.dtype[Any]) -> Converter:
    """Its integers are always i32, so it is spared the narrowing to i16 and gets its own room."""
    handler = importlib.import_module("jungfrau_utils").JFDataHandler("JF03T01V01")
    handler.gain, handler.pedestal = np.resize(module.gain, (4, *SHAPE)), module.pedestal
    handler.factor = None if dtype.kind == "f" else PHOTON_ENERGY
    wide = np.ones((32, *SHAPE), np.int32)

    def convert(frames: Array, room: Array) -> Array:
        out = wide[: len(frames)] if dtype.itemsize == 2 else room
        handler.process(frames, mask=False, gap_pixels=False, geometry=False, out=out)
        return out

    return convert


CONVERTERS = {"aare": aare_converter, "numpy": numpy_converter}
if importlib.util.find_spec("jungfrau_utils"):
    CONVERTERS["jungfrau_utils"] = jungfrau_utils_converter


def best_rate(work: Callable[[slice], object], frames: int, batches: tuple[int, ...]) -> float:
    """Frames per second of processor time, in the best pass at the best number of frames per call."""
    seconds = []
    for batch in batches * PASSES:
        start = time.process_time()
        for first in range(0, frames, batch):
            work(slice(first, first + batch))
        seconds.append(time.process_time() - start)
    return frames / min(seconds)


def conversion_rates(module: Module, dtype: np.dtype[Any]) -> dict[str, float]:
    frames = np.resize(module.frames, (FRAMES, *SHAPE))
    room = np.ones(frames.shape, dtype)
    expected = numpy_converter(module, dtype)(frames[:4], room[:4]).copy()

    def rate(convert: Converter) -> float:
        got = convert(frames[:4], room[:4]).astype(dtype)
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=0 if dtype.kind == "f" else 1)
        return best_rate(lambda part: convert(frames[part], room[part]), FRAMES, (1, 4, 32))

    return {name: rate(make(module, dtype)) for name, make in CONVERTERS.items()}


def writing_rate(dtype: np.dtype[Any]) -> float:
    """What the memory allows: clearing the output, with nothing read or computed."""
    room = np.ones((FRAMES, *SHAPE), dtype).view(np.uint8)
    return best_rate(lambda part: room[part].fill(0), FRAMES, (1, 32))


def with_switched_pixels(module: Module) -> Module:
    """A tenth of the words, one by one, are in G1 or G2."""
    random = np.random.default_rng(1)
    frames = np.resize(module.frames, (16, *SHAPE))
    switched = random.random(frames.shape) < 0.1
    frames[switched] = random.choice([0x4000, 0xC000], switched.sum()) + 13000
    return replace(module, frames=frames)


def at_low_flux(module: Module, photons: int) -> Module:
    """Noise on the module's pedestal, and photons that each share their charge among four pixels."""
    random = np.random.default_rng(1)
    pedestal = module.pedestal.clip(200, ADC_BITS - 2000)
    frames = pedestal[0] + NOISE * random.standard_normal((32, *SHAPE), np.float32)
    for frame in frames:
        y, x = (random.integers(0, size - 1, photons) for size in SHAPE)
        down, right = random.random((2, photons))
        for dy, dx in np.ndindex(2, 2):
            frame[y + dy, x + dx] += 510 * abs(1 - dy - down) * abs(1 - dx - right)
    return replace(module, frames=frames.round().astype(np.uint16), pedestal=pedestal)


def numpy_sums(darks: Array, sums: Array) -> None:
    """Readings and their squares, in pieces that stay in the cache. It takes every word to be in G0."""
    piece, run = 1 << 14, 16  # the squares of a run of frames fit in 32 bits
    for first in range(0, len(darks), run):
        words = darks[first : first + run].reshape(-1, sums.shape[1])
        for at in range(0, sums.shape[1], piece):
            readings = words[:, at : at + piece].astype(np.uint32)
            sums[0, at : at + piece] += readings.sum(axis=0, dtype=np.uint32)
            sums[1, at : at + piece] += np.einsum("ij,ij->j", readings, readings)


def calibration_rates(module: Module) -> dict[str, float]:
    darks = np.resize(module.frames, (FRAMES, *SHAPE))
    sums = np.zeros((2, darks[0].size), np.uint64)
    pedestal = aare.FastPedestal_d(*SHAPE, PASSES * FRAMES)
    return {
        "aare, mean only": best_rate(
            lambda part: aare.calculate_pedestal(darks[part], n_threads=1), FRAMES, (FRAMES,)
        ),
        "aare, G0 only": best_rate(lambda part: pedestal.add_init_frame(darks[part][0]), FRAMES, (1,)),
        "numpy, G0 only": best_rate(lambda part: numpy_sums(darks[part], sums), FRAMES, (32,)),
    }


def cluster_rates(module: Module, darks: Array) -> dict[str, float]:
    finder = aare.ClusterFinder(SHAPE, cluster_size=(3, 3), capacity=2 * PHOTONS)
    for number in range(1000):
        finder.push_pedestal_frame(darks[number % len(darks)])
    found = []

    def find(part: slice) -> None:
        finder.find_clusters(module.frames[part][0])
        found.append(finder.steal_clusters(realloc_same_capacity=True).size)

    rate = best_rate(find, len(module.frames), (1,))
    np.testing.assert_allclose(np.mean(found), PHOTONS, rtol=0.2)
    return {"aare": rate}


def gpujob_rates(gpuctl: str, module: Module, rows: list[str], *options: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [gpuctl, "bench", rows[0].split("/")[0], "--json", "--backend", "cpu", *options]
        for name, array in vars(module).items():
            path = f"{folder}/{name}.npy"
            np.save(path, array)
            command += [f"--{name}", path]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rates = {case["name"]: case["value"] for case in map(json.loads, output.splitlines())}
    return {name: rates[name] for name in rows}


def report(title: str, peers: dict[str, float], ours: dict[str, float]) -> None:
    fastest = max(peers, key=peers.__getitem__)
    print(f"{title}, frames/s:")
    for name, rate in peers.items():
        print(f"  {name:<30}{rate:8,.0f}")
    for name, rate in ours.items():
        print(f"  gpujob {name:<23}{rate:8,.0f}  {rate / peers[fastest]:.1f}x {fastest}", flush=True)


def compare(gpuctl: str, module: Module, case: str) -> None:
    if case == "darks":
        module = at_low_flux(module, 0)
        report("Calibration", calibration_rates(module), gpujob_rates(gpuctl, module, ["jungfrau-darks/32"]))
    elif case == "clusters":
        lit = at_low_flux(module, PHOTONS)
        peers = cluster_rates(lit, at_low_flux(module, 0).frames)
        report("3x3 clusters", peers, gpujob_rates(gpuctl, lit, ["jungfrau-clusters/3x3"]))
    else:
        dtype, _, switched = case.partition("-")
        module = with_switched_pixels(module) if switched else module
        peers = conversion_rates(module, np.dtype(DTYPES[dtype]))
        ours = gpujob_rates(gpuctl, module, ["jungfrau/1", "jungfrau/32"], "--dtype", dtype)
        report(f"To {dtype}{' with a tenth switched' if switched else ''}", peers, ours)
        print(f"  {'memset of the output alone':<30}{writing_rate(np.dtype(DTYPES[dtype])):8,.0f}")


def main() -> None:
    cases = [*DTYPES, *(f"{dtype}-switched" for dtype in DTYPES), "darks", "clusters"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument(
        "--gpuctl", default=str(Path(__file__).resolve().parents[2] / "build/release/bin/gpuctl")
    )
    parser.add_argument("--case", choices=cases, action="append", help="default: all but those of i32")
    args = parser.parse_args()
    try:
        module = read_module(args.folder)
        for case in args.case or [case for case in cases if "i32" not in case]:
            compare(args.gpuctl, module, case)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"peers.py: {error}")


if __name__ == "__main__":
    main()
