"""Plays slsReceiver and the analyst: writes runs, sends streams, and reads what gpuctl makes of them."""

import contextlib
import json
import signal
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (it registers the bitshuffle filter)
import numpy as np
import numpy.typing as npt
import zmq
from programs import ENVIRONMENT, command, gpuctl

Array = npt.NDArray[Any]
LOST = 0xFFFF
END = {"jsonversion": 5, "data": 0}


def write_run(
    folder: Path,
    frames: Array,
    *,
    name: str = "run",
    ports: tuple[int, int] = (1, 1),
    port: tuple[int, int] = (512, 1024),
    corner: tuple[int, int] | None = None,
    numbers: Sequence[int] = (),
    lost: Mapping[tuple[int, int], Sequence[int] | None] = {},
    per_file: int = 10000,
    daq_info: Sequence[int] = (0xF00,),
    master: Mapping[str, object] = {},
) -> Path:
    """Returns the master file. With `corner`, the frames are a region of interest that starts there.

    `lost` maps (port, frame number) to packets that were not caught, or to None if there is no record.
    The frames take turns at the values of `daq_info`.
    """
    numbers = numbers or range(1, len(frames) + 1)
    (top, left), (rows, columns) = corner or (0, 0), frames.shape[1:]
    for index in range(ports[0] * ports[1]):
        y, x = index % ports[0] * port[0] - top, index // ports[0] * port[1] - left
        stored = frames[:, max(y, 0) : max(y + port[0], 0), max(x, 0) : max(x + port[1], 0)]
        records = []
        for number, pixels in zip(numbers, stored, strict=True):
            missing = lost.get((index, number), ())
            if missing is not None and pixels.size:
                caught = sum(1 << k for k in range(port[0] // 4) if k not in missing)
                info = daq_info[(number - numbers[0]) % len(daq_info)]
                fields = (number, 100, caught.bit_count(), 7000 + number, 0, info, 3, 2)
                header = struct.pack("<QIIQQ8xI2xBB", *fields) + caught.to_bytes(64, "little")
                records.append(header + pixels.tobytes())
        for first in range(0, len(records), per_file):
            path = folder / f"{name}_d{index}_f{first // per_file}_0.raw"
            path.write_bytes(b"".join(records[first : first + per_file]))

    bounds = (left, left + columns - 1, top, top + rows - 1) if corner else (4294967295,) * 4
    text = {
        "Version": 7.2,
        "Detector Type": "Jungfrau",
        "Geometry": {"x": ports[1], "y": ports[0]},
        "Image Size in bytes": 2 * port[0] * port[1],
        "Pixels": {"x": port[1], "y": port[0]},
        "Total Frames": numbers[-1] - numbers[0] + 1,
        "Receiver Roi": dict(zip(("xmin", "xmax", "ymin", "ymax"), bounds, strict=True)),
        "Exptime": "10us",
        **master,
    }
    path = folder / f"{name}_master_0.json"
    path.write_text(json.dumps({key: value for key, value in text.items() if value is not None}, indent=4))
    return path


def read_h5(path: Path) -> dict[str, Any]:
    """Every dataset, by the last part of its name."""
    found = {}

    def keep(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            found[name.rpartition("/")[2]] = item[()]

    with h5py.File(path) as file:
        file.visititems(keep)
    return found


def convert_h5(daemon: str | None, *args: object) -> dict[str, Any]:
    """The datasets of the output, and what gpuctl said as "stderr"."""
    with tempfile.TemporaryDirectory() as folder:
        socket = ["--socket", daemon] if daemon else []
        result = gpuctl("jungfrau", "convert", *args, "-o", f"{folder}/out.h5", *socket)
        return {**read_h5(Path(folder) / "out.h5"), "stderr": result.stderr}


def read_clusters(path: Path, size: int = 3) -> dict[int, Array]:
    record = np.dtype([("x", "<i2"), ("y", "<i2"), ("data", "<i4", size * size)])
    data, at, frames = path.read_bytes(), 0, {}
    while at < len(data):
        number, count = struct.unpack_from("<iI", data, at)
        frames[number] = np.frombuffer(data, record, count, at + 8)
        at += 8 + count * record.itemsize
    return frames


def stream_header(
    number: int, image: Array, port: int = 0, ports: int = 1, **changes: object
) -> dict[str, Any]:
    return {
        "jsonversion": 5,
        "data": 1,
        "bitmode": 16,
        "detType": 3,
        "detshape": [1, ports],
        "shape": list(image.shape[::-1]),
        "size": image.nbytes,
        "row": port,
        "column": 0,
        "frameNumber": number,
        "detSpec1": 7000 + number,
        "packetNumber": len(image) // 4,
        **changes,
    }


class Receiver:
    """A publisher for each port, on neighbouring TCP ports of the loopback interface."""

    def __init__(self, context: "zmq.Context[Any]", count: int) -> None:
        self.sockets: list[zmq.Socket[bytes]] = []
        while len(self.sockets) < count:
            socket = context.socket(zmq.XPUB)
            socket.rcvtimeo = 60_000
            socket.sndhwm = 0  # or a reader that is slow for a moment loses frames
            try:
                socket.bind(f"tcp://127.0.0.1:{self.first + len(self.sockets) if self.sockets else '*'}")
            except zmq.ZMQError:
                for taken in (socket, *self.sockets):
                    taken.close()
                self.sockets = []
            else:
                self.sockets.append(socket)
        self.address = f"tcp://127.0.0.1:{self.first}-{self.first + count - 1}"

    @property
    def first(self) -> int:
        return int(self.sockets[0].getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def await_subscriber(self, *ports: int) -> None:
        for port in ports or range(len(self.sockets)):
            assert self.sockets[port].recv() == b"\x01"

    def send(self, port: int, header: Mapping[str, Any], image: Array | None = None) -> None:
        parts = [] if image is None else [image.tobytes()]
        self.sockets[port].send_multipart([json.dumps(header).encode(), *parts])


@contextlib.contextmanager
def receiver(ports: int = 1) -> Iterator[Receiver]:
    context: zmq.Context[Any] = zmq.Context()
    try:
        yield Receiver(context, ports)
    finally:
        context.destroy(linger=0)


@contextlib.contextmanager
def running(*args: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A gpuctl that Ctrl-C can stop, and that does not outlive the block."""
    with subprocess.Popen(
        command(*args),
        env=ENVIRONMENT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: "subprocess.Popen[str]", status: int = 0) -> str:
    """Returns what it wrote to stderr."""
    said = process.communicate(timeout=60)[1]
    assert process.returncode == status, said
    return said
