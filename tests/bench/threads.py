#!/usr/bin/env python3
"""Times cases of `gpuctl bench` on the CPU back end with one compute thread and with several.

After each case comes memcpy on as many threads. A row that gains as little as that is bound by memory.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASES = [
    "jungfrau",
    "jungfrau-darks",
    "jungfrau-clusters",
    "jungfrau-fused",
    "cms",
    "stencil",
    "copy",
    "fill",
]
COPY_BYTES = 256 << 20  # so that no cache holds them
PIECE = 4 << 20  # the same for any number of threads, since memcpy picks its method by size
PASSES = 9

Rates = dict[tuple[str, str], float]  # by name and unit


def daemon_rates(programs: Path, threads: int, case: str, seconds: str) -> Rates:
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        options = ["--backend", "cpu", "--threads", str(threads), "--pool", "none"]
        with subprocess.Popen(
            [programs / "gpujobd", "--socket", socket, *options], stderr=subprocess.DEVNULL
        ) as daemon:
            try:
                while not socket.exists() and daemon.poll() is None:
                    time.sleep(0.01)
                command = [
                    str(programs / "gpuctl"),
                    "bench",
                    case,
                    "--json",
                    "--seconds",
                    seconds,
                    "--socket",
                    str(socket),
                ]
                output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            finally:
                daemon.terminate()
    return {(row["name"], row["unit"]): row["value"] for row in map(json.loads, output.splitlines())}


def memcpy_rates(threads: int) -> Rates:
    source, target = (ctypes.create_string_buffer(b"x" * COPY_BYTES) for _ in range(2))
    cores = sorted(os.sched_getaffinity(0))
    together = threading.Barrier(threads)

    def copy(index: int) -> tuple[float, float]:
        os.sched_setaffinity(0, [cores[index % len(cores)]])  # Linux may be too slow to spread them
        together.wait()
        start = time.perf_counter()
        for at in range(index * PIECE, COPY_BYTES, threads * PIECE):
            ctypes.memmove(ctypes.byref(target, at), ctypes.byref(source, at), PIECE)
        return start, time.perf_counter()

    with ThreadPoolExecutor(threads) as pool:
        passes = [zip(*pool.map(copy, range(threads)), strict=True) for _ in range(PASSES)]
    seconds = statistics.median(max(ends) - min(starts) for starts, ends in passes)
    return {("memcpy", "GB/s"): COPY_BYTES / seconds / 1e9}


def report(one: Rates, several: Rates) -> None:
    for (name, unit), rate in one.items():
        more = several[name, unit]
        print(f"{name:<28}{unit:<12}{rate:12,.2f}{more:12,.2f}{more / rate:7.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", nargs="*", default=CASES, help=f"default: {' '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--seconds", default="1", help="for each row with its baseline (default: 1)")
    parser.add_argument(
        "--bin",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "build/release/bin",
        help="the folder of gpujobd and gpuctl",
    )
    args = parser.parse_args()
    print(f"{'ROW':<40}{'1 THREAD':>12}{f'{args.threads} THREADS':>12}{'GAIN':>7}")
    try:
        for case in args.cases:
            report(*(daemon_rates(args.bin, threads, case, args.seconds) for threads in (1, args.threads)))
            report(memcpy_rates(1), memcpy_rates(args.threads))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"threads.py: {error}")


if __name__ == "__main__":
    main()
