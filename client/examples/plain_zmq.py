#!/usr/bin/env python3
"""Converts JUNGFRAU frames through gpujobd without libgpujob, by docs/protocol.md alone.

usage: plain_zmq.py [SOCKET]
"""

import json
import mmap
import os
import select
import socket
import sys
from collections import deque
from typing import Any

import numpy as np
import zmq
from numpy.typing import DTypeLike, NDArray

Message = dict[str, Any]

FRAMES, DEPTH, PIXELS = 100, 8, 64 * 256
PHOTON_KEV = 12.4


def checked(message: Message) -> Message:
    if "error" in message:
        raise RuntimeError("{code}: {message}".format(**message["error"]))
    return message


class Client:
    """A connection with one queue."""

    def __init__(self, path: str) -> None:
        self.link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.link.connect(path + ".link")
        self.hangup = select.poll()
        self.hangup.register(self.link, select.POLLHUP)
        self.token = self.read_link()[0]["token"]
        self.dealer: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self.dealer.setsockopt(zmq.LINGER, 0)
        self.dealer.connect("ipc://" + path)
        self.completions: deque[Message] = deque()
        self.ask("hello", name="plain_zmq")
        self.queue = self.ask("queue", depth=DEPTH)["handle"]

    def read_link(self) -> tuple[Message, list[int]]:
        text, descriptors, _, _ = socket.recv_fds(self.link, 4096, 1)
        if not text:
            raise RuntimeError("the daemon has gone")
        return checked(json.loads(text)), descriptors

    def send(self, request: str, **fields: Any) -> None:
        self.dealer.send_json({"request": request, "token": self.token, **fields})

    def receive(self) -> Message:
        """Returns the next message, and keeps any completions in it."""
        # ZeroMQ would wait for ever for a daemon that has died. Only the link tells.
        while not self.dealer.poll(1000):
            if self.hangup.poll(0):
                raise RuntimeError("the daemon has gone")
        message = checked(json.loads(self.dealer.recv()))
        if message.get("event") == "completions":
            self.completions.extend(message["jobs"])
        return message

    def ask(self, request: str, **fields: Any) -> Message:
        self.send(request, **fields)
        while "event" in (reply := self.receive()):
            pass
        return reply

    def region(self, shape: tuple[int, int], dtype: DTypeLike) -> tuple[int, NDArray[Any]]:
        """Returns the handle of a new region, and an array over its memory."""
        size = shape[0] * shape[1] * np.dtype(dtype).itemsize
        handle = self.ask("region", size=size)["handle"]
        _, (descriptor,) = self.read_link()
        memory = mmap.mmap(descriptor, size)
        os.close(descriptor)
        return handle, np.frombuffer(memory, dtype).reshape(shape)

    def run(self, tag: int, kernel: str, **args: Any) -> None:
        job = {"tag": tag, "op": "kernel", "kernel": kernel, "args": args}
        self.send("submit", queue=self.queue, jobs=[job])

    def reap(self) -> int:
        """Waits for the oldest job and returns its tag."""
        while not self.completions:
            self.receive()
        return int(checked(self.completions.popleft())["tag"])


def simulate(photons: NDArray[Any], pedestal: NDArray[Any], gain: NDArray[Any]) -> NDArray[Any]:
    """The raw words of a noiseless detector: a gain code in two bits above a 14-bit value."""
    stage = np.digitize(photons, [20, 600])
    pixel = np.arange(PIXELS)
    adc = np.rint(pedestal[stage, pixel] + photons * PHOTON_KEV * gain[stage, pixel]).astype(np.uint16)
    return np.asarray(np.array([0x0000, 0x4000, 0xC000], np.uint16)[stage] | adc)


def main(path: str) -> None:
    client = Client(path)
    random = np.random.default_rng(1)

    pedestal_handle, pedestal = client.region((3, PIXELS), np.float32)
    gain_handle, gain = client.region((3, PIXELS), np.float64)
    pedestal[:] = np.array([[2500], [13600], [14100]]) + random.uniform(-200, 200, (3, PIXELS))
    gain[:] = np.array([[41], [-1.44], [-0.115]]) * random.uniform(0.95, 1.05, (3, PIXELS))
    table = {"handle": client.ask("buffer", size=24 * PIXELS)["handle"]}
    constants = {"pedestal": {"handle": pedestal_handle}, "gain": {"handle": gain_handle}}
    client.run(0, "jungfrau.prepare", **constants, table=table, photon_energy=PHOTON_KEV)
    client.reap()

    raw_handle, raw = client.region((DEPTH, PIXELS), np.uint16)
    out_handle, out = client.region((DEPTH, PIXELS), np.int16)
    truth = np.zeros_like(out)
    for frame in range(FRAMES + DEPTH):
        slot = frame % DEPTH
        if frame >= DEPTH and (client.reap() != frame - DEPTH or not np.array_equal(out[slot], truth[slot])):
            raise RuntimeError(f"frame {frame - DEPTH} is wrong")
        if frame < FRAMES:
            truth[slot] = random.uniform(0, 1, PIXELS) ** 8 * 5000
            raw[slot] = simulate(truth[slot], pedestal, gain)
            place = {"offset": slot * PIXELS * 2, "size": PIXELS * 2}
            frames = {"raw": {"handle": raw_handle, **place}, "out": {"handle": out_handle, **place}}
            client.run(frame, "jungfrau.convert_i16", table=table, **frames)
    print(f"{FRAMES} frames converted, all correct")


if __name__ == "__main__":
    try:
        main(sys.argv[1] if sys.argv[1:] else os.environ.get("GPUJOB_SOCKET", "/run/gpujob/gpujob.sock"))
    except (OSError, RuntimeError) as error:
        sys.exit(f"plain_zmq.py: {error}")
