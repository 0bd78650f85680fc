"""The operations that are not kernels, and the memory kernels."""

from functools import partial
from operator import itemgetter
from typing import Any

import gpujob
import numpy as np
from case import Array, Case, Family, Peer, extents, noise

WORDS = {False: 1_031, True: 6_000_011}


def assign(to: Array, source: Array) -> Array:
    to[...] = source
    return to


ASSIGN = Peer("numpy", assign, itemgetter("to"))


def sizeless(gpu: gpujob.Connection, large: bool) -> Case | None:
    return None if large else Case("")


def copy(gpu: gpujob.Connection, large: bool) -> Case:
    source = noise(4 * WORDS[large] + 1, np.uint8)
    return Case(f"{source.size} B", {"to": np.zeros_like(source), "source": source}, ASSIGN)


def strided_copy(gpu: gpujob.Connection, large: bool) -> Case:
    """A window of every frame."""
    source = noise((47, 509, 1021) if large else (3, 37, 131), np.uint16)[:, 3:-1, 5 : 518 if large else 28]
    operands = {"to": np.zeros(source.shape, np.uint16), "source": source}
    return Case(f"{extents(source.shape)} u16", operands, ASSIGN, operation="copy")


def fill(gpu: gpujob.Connection, large: bool) -> Case:
    to = np.zeros(2 * WORDS[large] + 1, np.float32)
    return Case(f"{to.size} f32", {"to": to, "source": np.array(1.1, np.float32)}, ASSIGN)


def affine(in_: Array, out: Array, scale: int, add: int) -> Array:
    np.multiply(in_, scale, out=out)
    out += add
    return out


def memory_kernel(name: str, gpu: gpujob.Connection, large: bool) -> Case:
    words = noise(WORDS[large] * (2 if name == "sum" else 1) | 1, np.uint32, high=1 << 32)
    others: dict[str, Any]
    if name == "sum":
        others, peer = {}, Peer("numpy", lambda in_: in_.sum(dtype=np.uint64), itemgetter("sum"))
    elif name == "affine":
        others = {"out": np.zeros_like(words), "scale": 3, "add": 7}
        peer = Peer("numpy", affine, itemgetter("out"))
    else:
        others = {"total": words[::-1].copy()}
        peer = Peer("numpy", lambda in_, total: np.add(total, in_, out=total), itemgetter("total"))
    return Case(f"{words.size} words", {"in_": words, **others}, peer)


def cases() -> Family:
    yield from dict.fromkeys(("empty", "wait", "host task"), sizeless).items()
    yield from {"copy": copy, "strided copy": strided_copy, "fill": fill}.items()
    for name in ("sum", "affine", "accumulate"):
        yield f"memory.{name}", partial(memory_kernel, name)
