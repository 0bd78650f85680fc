#!/usr/bin/env python3
"""Times the Python package on 1 MiB JUNGFRAU frames: beside the C client, and in plain calls beside aare.

Needs the package, installed or on PYTHONPATH (build/release/python). Without aare, its rows are left out.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gpujob
import numpy as np
from gpujob import jungfrau
from numpy.typing import NDArray

Array = NDArray[Any]

FRAMES = 256  # so that no cache holds them
WINDOW = 64  # jobs in flight, as in gpuctl bench
PHOTON_ENERGY = 12.4
ROUNDS = 5


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def c_rate(gpuctl: str, socket: str, folder: str) -> float:
    files = {"frames": "raw", "pedestal": "pedestal", "gain": "gain"}
    command = [gpuctl, "bench", "jungfrau", "--json", "--seconds=0.6", "--socket", socket]
    command += [f"--{option}={folder}/{name}.npy" for option, name in files.items()]
    rows = map(json.loads, subprocess.check_output(command).splitlines())
    return float(next(row["value"] for row in rows if row["name"] == "jungfrau/1"))


def beside_c(gpu: gpujob.Connection, gpuctl: str, folder: str, frames: Array) -> None:
    """A job for each frame, as in the row jungfrau/1."""
    raw, out = gpu.region(frames.shape, np.uint16), gpu.region(frames.shape, np.int16)
    raw[:] = frames
    table = gpu.buffer((6, *frames.shape[1:]), np.float32, keep="constant")
    pedestal, gain = np.load(f"{folder}/pedestal.npy"), np.load(f"{folder}/gain.npy")
    gpu.run("jungfrau.prepare", pedestal=pedestal, gain=gain, table=table, photon_energy=PHOTON_ENERGY)

    def submit(queue: gpujob.Queue, count: int) -> None:
        for number in range(count):
            at = number % FRAMES
            queue.run("jungfrau.convert_i16", number, table=table, raw=raw[at], out=out[at])

    def stream(queue: gpujob.Queue) -> None:
        submit(queue, FRAMES)
        queue.wait()

    window, roomy = gpu.queue(depth=WINDOW), gpu.queue(depth=FRAMES)
    ours, theirs, costs = [], [], []
    for _ in range(ROUNDS):
        theirs.append(c_rate(gpuctl, gpu.socket, folder))
        ours.append(FRAMES / statistics.median(seconds_for(partial(stream, window)) for _ in range(7)))
        for _ in range(3):
            costs.append(seconds_for(partial(submit, roomy, FRAMES)) / FRAMES)
            roomy.wait()
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    print(f"regions, C       {statistics.median(theirs):8,.0f} frames/s")
    print(f"regions, Python  {statistics.median(ours):8,.0f} frames/s  {ratio:.0%} of C")
    print(f"a submit, with slicing its two arrays  {statistics.median(costs) * 1e6:.2f} us")


def in_calls(convert: Callable[[Array], Array], frames: Array, batch: int) -> None:
    for first in range(0, FRAMES, batch):
        convert(frames[first : first + batch])


def beside_aare(gpu: gpujob.Connection, folder: str, frames: Array, cores: int) -> None:
    """Ordinary arrays in, new arrays of keV out."""
    pedestal, gain = np.load(f"{folder}/pedestal.npy"), np.load(f"{folder}/gain.npy")
    converters: dict[str, Callable[[Array], Array]] = {
        "gpujob": jungfrau.Converter(gpu, jungfrau.Calibration(pedestal, gain), plain=True)
    }
    with contextlib.suppress(ImportError):
        import aare

        converters["aare"] = partial(
            aare.apply_calibration, pd=pedestal, cal=gain.astype(np.float32), n_threads=cores
        )
        ours, theirs = (convert(frames[:2]) for convert in converters.values())
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    for batch in (1, 2, 8, 32, FRAMES):
        turns = [
            [seconds_for(partial(in_calls, convert, frames, batch)) for convert in converters.values()]
            for _ in range(ROUNDS)
        ]
        rates = dict(zip(converters, FRAMES / np.median(turns, axis=0), strict=True))
        ratio = f"  {rates['gpujob'] / rates['aare']:.1f}x" if "aare" in rates else ""
        figures = "".join(f"  {name} {rate:6,.0f}" for name, rate in rates.items())
        print(f"plain calls of {batch:3}{figures} frames/s{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--gpuctl", default=str(Path(__file__).resolve().parents[2] / "build/release/bin/gpuctl")
    )
    parser.add_argument("--only", choices=["regions", "plain"])
    parser.add_argument(
        "--threads",
        type=int,
        help="of the CPU back end (default: the daemon's; beside aare, one for each core, as it has)",
    )
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [args.gpuctl, "jungfrau", "simulate", "-o", folder], check=True, stdout=subprocess.DEVNULL
        )
        some = np.load(f"{folder}/raw.npy")
        frames = np.resize(some, (FRAMES, *some.shape[1:]))
        if args.only != "plain":
            with gpujob.private(threads=args.threads) as gpu:
                beside_c(gpu, args.gpuctl, folder, frames)
        if args.only != "regions":
            with gpujob.private(threads=args.threads or min(cores, 16)) as gpu:
                beside_aare(gpu, folder, frames, cores)


if __name__ == "__main__":
    main()
