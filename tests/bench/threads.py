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
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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


def daemon_rates(programs: Path, case: str, seconds: str, threads: int) -> Rates:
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


def report(measure: Callable[[int], Rates], threads: int, rounds: int) -> None:
    """The two take turns, as a shared machine's speed drifts. Each column is the median of the rounds."""
    pairs = [(measure(1), measure(threads)) for _ in range(rounds)]
    for row in pairs[0][0]:
        one, several = (statistics.median(pair[side][row] for pair in pairs) for side in (0, 1))
        gain = statistics.median(more[row] / less[row] for less, more in pairs)
        print(f"{row[0]:<28}{row[1]:<12}{one:12,.2f}{several:12,.2f}{gain:7.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", nargs="*", default=CASES, help=f"default: {' '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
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
            report(partial(daemon_rates, args.bin, case, args.seconds), args.threads, args.rounds)
            report(memcpy_rates, args.threads, args.rounds)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"threads.py: {error}")


if __name__ == "__main__":
    main()
