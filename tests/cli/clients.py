"""A client in a few lines, and what the tests of the operator's view share."""

import contextlib
import json
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import zmq
from programs import gpuctl

HOSTILE = 'a"\033[2J\n\x9b\u202e%s\u00e9' + "x" * 40


def fits(text: str) -> bool:
    return all(len(line) <= 80 and line.isprintable() for line in text.split("\n"))


@contextlib.contextmanager
def client(daemon: str, name: str) -> Iterator[Callable[..., Any]]:
    """Yields a function that makes requests and returns the next message."""
    dealer: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link, dealer:
        link.settimeout(30)
        link.connect(daemon + ".link")
        token = json.loads(link.recv(4096))["token"]
        dealer.rcvtimeo, dealer.linger = 30000, 0
        dealer.connect("ipc://" + daemon)

        def ask(request: str, **fields: object) -> Any:
            dealer.send_json({"request": request, "token": token, **fields})
            return dealer.recv_json()

        assert "error" not in ask("hello", name=name)
        yield ask


def status_of(daemon: str) -> Any:
    return json.loads(gpuctl("status", "--json", "--socket", daemon).stdout)


def eventually(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return result
