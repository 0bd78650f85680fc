#!/usr/bin/env python3
"""Times JUNGFRAU from an slsReceiver run to compressed photon counts in HDF5.

It compares `gpuctl jungfrau convert`, with its daemon, and a script of aare, h5py and hdf5plugin, on the same
cores, and checks that their files agree. gpuctl's time includes its start-up, and the script's does not.
Then it shows gpuctl's time and memory as the frames and the modules grow. FOLDER is that of peers.py.
Run it with build/test-venv/bin/python, which tests/run makes.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aare
import h5py
import hdf5plugin
import numpy as np
from peers import PHOTON_ENERGY, SHAPE, Array, Module, read_module

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
from beamline import write_run
from programs import command, running_daemon

PASSES = 3
FRAMES = 1000


def write_inputs(folder: Path, module: Module, modules: int, frames: int) -> list[object]:
    """Returns a master file and the options that convert it."""
    master = write_run(folder, np.resize(module.frames, (frames, *SHAPE)), master={"Frames in File": frames})
    text = json.loads(master.read_text()) | {"Geometry": {"x": 1, "y": modules}}
    text |= {"Timing Mode": "auto", "Max Frames Per File": frames, "Frame Padding": 1}
    master.write_text(json.dumps(text | {"Frame Discard Policy": "nodiscard"}))
    for port in range(1, modules):
        (folder / f"run_d{port}_f0_0.raw").write_bytes((folder / "run_d0_f0_0.raw").read_bytes())
    np.save(folder / "pedestal.npy", np.tile(module.pedestal, (1, modules, 1)))
    np.save(folder / "gain.npy", np.tile(module.gain, (1, modules, 1)))
    os.sync()
    constants = ["--pedestal", folder / "pedestal.npy", "--gain", folder / "gain.npy"]
    return [master, *constants, "--photon-energy", PHOTON_ENERGY]


def run_script(master: object, module: Module, out: Path, batch: int, threads: int) -> float:
    """Reading and converting the next batch overlap with compressing this one, as far as Python lets them."""
    gain = module.gain_for(np.dtype("i2"))
    start = time.perf_counter()
    with aare.RawFile(master) as run, h5py.File(out, "w") as file, ThreadPoolExecutor(1) as reader:

        def convert() -> Array:
            values = aare.apply_calibration(
                run.read_n(batch)[1], pd=module.pedestal, cal=gain, n_threads=threads
            )
            photons: Array = np.rint(values, out=values).astype("i2")
            return photons

        data = file.create_dataset(
            "data", (FRAMES, *SHAPE), "i2", chunks=(1, *SHAPE), **hdf5plugin.Bitshuffle()
        )
        ahead = reader.submit(convert) if threads > 1 else None
        for first in range(0, FRAMES, batch):
            photons = ahead.result() if ahead else convert()
            if ahead and first + batch < FRAMES:
                ahead = reader.submit(convert)
            data[first : first + batch] = photons
    return time.perf_counter() - start


def run_gpuctl(daemon: str, arguments: Sequence[object], out: Path) -> tuple[float, float, float]:
    """Seconds in all, frames/s without the start-up, and the peak of its memory in MiB."""
    out.unlink(missing_ok=True)
    start, peak = time.perf_counter(), 0
    line = command("jungfrau", "convert", *arguments, "-o", out, "--socket", daemon)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        while True:
            # The figure of getrusage() would count the pages of this process, from before the exec.
            peak = max(
                [
                    peak,
                    *map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())),
                ]
            )
            try:
                said = process.communicate(timeout=0.05)[0]
                break
            except subprocess.TimeoutExpired:
                pass
    return time.perf_counter() - start, float(re.findall(r"(\d+) frames/s", said)[0]), peak / 1024


def compare(module: Module, folder: Path) -> None:
    arguments, cores = write_inputs(folder, module, 1, FRAMES), sorted(os.sched_getaffinity(0))
    for count in sorted({1, len(cores)}):
        os.sched_setaffinity(0, cores[:count])
        theirs, ours = [], []
        with running_daemon("--backend", "cpu") as daemon:
            for batch in (2, 8, 20):
                (folder / "script.h5").unlink(missing_ok=True)
                theirs.append(run_script(arguments[0], module, folder / "script.h5", batch, count))
                ours.append(run_gpuctl(daemon, arguments, folder / "gpuctl.h5")[0])
        sizes = [(folder / f"{name}.h5").stat().st_size / 1e6 for name in ("script", "gpuctl")]
        print(f"{count} cores: script {FRAMES / min(theirs):,.0f} frames/s, {sizes[0]:.0f} MB;", end=" ")
        print(f"gpuctl {FRAMES / min(ours):,.0f} frames/s, {sizes[1]:.0f} MB; {min(theirs) / min(ours):.1f}x")
    with h5py.File(folder / "script.h5") as script, h5py.File(folder / "gpuctl.h5") as file:
        mine = file["entry/data/data"][-4:]
        if np.mean((mine != script["data"][-4:]) & (mine != 32767)) > 1e-5:
            sys.exit("the two files differ")


def scale(module: Module, folder: Path, modules: int, frames: int, repeats: Sequence[int]) -> None:
    """A longer run is the same one named several times."""
    master, *options = write_inputs(folder, module, modules, frames)
    with running_daemon("--backend", "cpu") as daemon:
        for repeat in repeats:
            runs = [
                run_gpuctl(daemon, [master] * repeat + options, folder / "gpuctl.h5") for _ in range(PASSES)
            ]
            _, rate, memory = max(runs, key=lambda run: run[1])
            print(f"{modules:2} modules, {frames * repeat:6,} frames:", end=" ")
            print(f"{1e6 / rate / modules:4.0f} us a frame and {memory / modules:4.0f} MiB, for each module")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--only", choices=["script", "frames", "modules"])
    args = parser.parse_args()
    module = read_module(args.folder)

    with tempfile.TemporaryDirectory() as folder:
        if args.only in (None, "script"):
            compare(module, Path(folder))
        if args.only in (None, "frames"):
            scale(module, Path(folder), 1, FRAMES, [1, 10])
        for modules in (1, 4, 32) if args.only in (None, "modules") else ():
            scale(module, Path(folder), modules, 1024 // modules, [4])


if __name__ == "__main__":
    main()
