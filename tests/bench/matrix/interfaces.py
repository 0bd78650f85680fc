"""Runs a case through each interface: once to compare the bytes, and then against the clock."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gpujob
import numpy as np
from case import Array, Case, Operands, Peer

WINDOW = 64  # jobs in flight, as in repeat.c
LINE = 64
TURNS = 5


class Mismatch(Exception):
    pass


@dataclass
class Bench:
    gpu: gpujob.Connection
    programs: Path
    seconds: float  # for each cell
    clients: int


def seconds_for(work: Callable[[int], object], budget: float) -> float:
    """Of one repetition, in the median turn. Slow work gets fewer turns."""
    count, turns = 1, list[float]()
    deadline = time.perf_counter() + 2 * budget
    while len(turns) < TURNS and not (turns and time.perf_counter() > deadline):
        start = time.perf_counter()
        work(count)
        taken = time.perf_counter() - start
        if turns or taken > budget / TURNS / 4:
            turns.append(taken / count)
        count = max(1, min(32 * count, int(count * budget / TURNS / taken)))
    return statistics.median_low(turns)


def span(array: Array) -> int:
    return array.itemsize + sum((n - 1) * pitch for n, pitch in zip(array.shape, array.strides, strict=True))


class Row:
    """The arrays lie in one block of memory, each an element past the start of a cache line."""

    def __init__(self, bench: Bench, name: str, case: Case) -> None:
        self.bench, self.name, self.case = bench, case.operation or name, case
        self.kernel = bench.gpu.kernels.get(name)
        self.arrays = {key: value for key, value in case.operands.items() if isinstance(value, np.ndarray)}
        self.offsets, size = {}, LINE
        for key, array in self.arrays.items():
            self.offsets[key] = size + array.itemsize
            size += (span(array) // LINE + 2) * LINE
        self.before = np.zeros(size, np.uint8)
        for key, array in self.arrays.items():
            self.within(self.before)[key][...] = array
        self.after = self.before
        self.results: dict[str, int] = {}

    def within(self, memory: Array) -> Operands:
        return self.case.operands | {
            key: np.ndarray(array.shape, array.dtype, memory, self.offsets[key], array.strides)
            for key, array in self.arrays.items()
        }

    def access(self, key: str) -> str:
        return self.kernel.parameters[key].access if self.kernel else "write" if key == "to" else "read"

    def moved(self) -> int:
        passes = {key: 2 if self.access(key) == "read_write" else 1 for key in self.arrays}
        return self.case.moved or sum(passes[key] * array.nbytes for key, array in self.arrays.items())

    def measure(self) -> dict[str, float]:
        """Seconds for a job, by column. A column is left out if that interface has no such job."""
        cells = self.in_python() if self.name != "host task" else {}
        cells |= self.in_c() | self.in_gpuctl()
        return cells | (self.in_peer(self.case.peer) if self.case.peer else {})

    # ---- Python ----

    def submitter(self, queue: gpujob.Queue, other: gpujob.Queue, memory: Array) -> Callable[[], gpujob.Job]:
        name, operands = self.name, self.within(memory)
        submitters: dict[str, Callable[[], gpujob.Job]] = {
            "empty": queue.mark,
            "wait": lambda: queue.wait_for(other.mark()),
            "copy": lambda: queue.copy(**operands),
            "fill": lambda: queue.fill(*operands.values()),
        }
        return submitters.get(name, lambda: queue.run(name, **operands))

    def in_python(self) -> dict[str, float]:
        """Its result on regions is what the others must give."""
        gpu = self.bench.gpu
        memories = {"regions": gpu.region(self.before.size, np.uint8)}
        if self.arrays and self.name != "fill":
            memories["arrays"] = np.empty_like(self.before)
        cells = {}
        with gpu.queue(depth=WINDOW) as queue, gpu.queue(depth=2 * WINDOW) as other:
            for column, memory in memories.items():
                submit = self.submitter(queue, other, memory)
                memory[:] = self.before
                results = submit().wait().results
                if column == "regions":
                    self.after, self.results = memory.copy(), results
                    if self.arrays and not any(results.values()) and np.array_equal(memory, self.before):
                        raise Mismatch("the job had no effect")
                elif results != self.results or not np.array_equal(memory, self.after):
                    raise Mismatch("Python gave other bytes on ordinary arrays than on regions")

                def repeat(count: int, submit: Callable[[], gpujob.Job] = submit) -> None:
                    for _ in range(count):
                        submit()
                    queue.wait()

                cells[column] = seconds_for(repeat, self.bench.seconds)
        return cells

    # ---- C ----

    def in_c(self) -> dict[str, float]:
        def encode(key: str) -> Any:
            array = self.arrays.get(key)
            if array is None:
                return self.case.operands.get(key)
            return [self.offsets[key], array.itemsize, array.shape, array.strides]

        job = {
            "name": self.name,
            "args": [encode(key) for key in (self.kernel.parameters if self.kernel else self.arrays)],
            "results": list(self.results.values()),
            "size": self.before.size,
            "moved": self.moved(),
            "seconds": self.bench.seconds,
            "clients": self.bench.clients,
        }
        with tempfile.TemporaryFile(dir="/dev/shm") as memory:
            memory.writelines((self.before.data, self.after.data))
            memory.flush()
            command = [str(self.bench.programs / "gpujob-repeat"), self.bench.gpu.socket, json.dumps(job)]
            cells: dict[str, float] = json.loads(subprocess.check_output(command, stdin=memory))
        return {column: seconds for column, seconds in cells.items() if self.arrays or column != "memcpy"}

    # ---- gpuctl ----

    def commands(self) -> list[list[str]]:
        if self.name == "empty":
            return [["status"]]
        if self.name == "copy" and self.arrays["source"].flags.c_contiguous:
            return [["buffer", "put", "-f", "row", "source.npy"], ["buffer", "get", "-f", "row", "to.npy"]]
        if not self.kernel:
            return []
        words = {key.rstrip("_"): value for key, value in self.case.operands.items()}
        for key, array in self.arrays.items():
            words[key.rstrip("_")] = f"{key}.npy"
            param = self.kernel.parameters[key]
            if param.variable:  # the inputs do not tell its size
                axes = zip(param.shape, array.shape, strict=True)
                words |= {dim: extent for dim, extent in axes if isinstance(dim, str)}
        return [["run", "-f", self.name, *(f"{key}={value}" for key, value in words.items())]]

    def in_gpuctl(self) -> dict[str, float]:
        if not (commands := self.commands()):
            return {}
        gpuctl = [str(self.bench.programs / "gpuctl"), "--socket", self.bench.gpu.socket]
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:

            def repeat(count: int) -> list[str]:
                return [subprocess.check_output(gpuctl + c, cwd=folder, text=True) for c in commands * count]

            for key, array in self.arrays.items():
                if self.access(key) != "write":
                    np.save(f"{folder}/{key}.npy", array)
            printed, after = repeat(1)[-1].splitlines(), self.within(self.after)
            same = all(f"{name} = {value}" in printed for name, value in self.results.items())
            for key in (key for key in self.arrays if self.access(key) != "read"):
                same &= np.load(f"{folder}/{key}.npy").tobytes() == after[key].tobytes()
            if not same:
                raise Mismatch("gpuctl did not give what Python gave")
            return {"gpuctl": seconds_for(repeat, self.bench.seconds)}

    # ---- the peer ----

    def in_peer(self, peer: Peer) -> dict[str, float]:
        operands = self.within(self.before.copy())
        ours, theirs = peer.output(self.within(self.after) | self.results), peer.run(**operands)
        if peer.tolerance:
            same = np.abs(np.subtract(ours, theirs)).max() <= peer.tolerance * np.abs(theirs).max()
        else:
            same = np.array_equal(ours, theirs)
        if not same:
            raise Mismatch(f"{peer.name} did not give what the job gave")

        def repeat(count: int) -> None:
            for _ in range(count):
                peer.run(**operands)

        return {"peer": seconds_for(repeat, self.bench.seconds)}
