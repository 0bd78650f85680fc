"""The JUNGFRAU kernels. In frames that are converted or summed, a tenth of the pixels have switched gain."""

import importlib
import importlib.util
from functools import cache, partial
from operator import itemgetter

import gpujob
import numpy as np
from case import Array, Case, Family, Operands, Peer, extents, noise

Shape = tuple[int, ...]

FRAMES = {False: (1, 37, 131), True: (15, 509, 1021)}
MODULES = {False: (1, 1, 512, 1024), True: (3, 3, 512, 1024)}
DTYPES = {"f32": np.float32, "i16": np.int16, "i32": np.int32}
PHOTON_ENERGY = 12.4
RMS = 12


@cache
def constants(frame: Shape) -> Operands:
    stages = (3,) + (1,) * len(frame)
    spread = noise((3, *frame), np.float64, 95, 105) / 100
    pedestal = (spread * np.reshape([3000, 14500, 14800], stages)).astype(np.float32)
    return {"pedestal": pedestal, "gain": spread * np.reshape([41, -1.4, -0.11], stages)}


@cache
def table(gpu: gpujob.Connection, frame: Shape, photon_energy: float = PHOTON_ENERGY) -> Array:
    made = np.zeros((6, *frame), np.float32)
    gpu.run("jungfrau.prepare", table=made, photon_energy=photon_energy, **constants(frame))
    return made


@cache
def frames(shape: Shape, lit: float = 0, switched: float = 0) -> Array:
    """`lit` and `switched` are the shares of the pixels that have one photon, and that are in G1 or G2."""
    random = np.random.default_rng(1)
    raw = constants(shape[1:])["pedestal"][0] + RMS * random.standard_normal(shape, np.float32)
    chance = random.random(shape, np.float32)
    raw[chance < lit] += 510
    raw[chance > 1 - switched] = 0x4000 + 13000
    raw[chance > 1 - switched / 2] = 0xC000 + 13000
    return np.asarray(raw, np.uint16)


def sums_of(gpu: gpujob.Connection, raw: Array) -> Array:
    sums = np.zeros((6, *raw.shape[1:]), np.uint64)
    for _ in range(20):
        gpu.run("jungfrau.darks", raw=raw[:5], sums=sums)
    return sums


def darks(gpu: gpujob.Connection, large: bool) -> Case:
    raw = frames(FRAMES[large])
    sums = np.zeros((6, *raw.shape[1:]), np.uint64)
    return Case(extents(raw.shape), {"raw": raw, "sums": sums}, moved=raw.nbytes + 2 * sums[:2].nbytes)


def calibrate(gpu: gpujob.Connection, large: bool) -> Case:
    frame = FRAMES[large][1:]
    operands = {name: np.zeros((3, *frame)) for name in ("mean", "rms")}
    operands |= {"sums": sums_of(gpu, frames(FRAMES[large])), "mask": np.zeros(frame, np.uint32)}
    return Case(extents(frame), operands)


def prepare(gpu: gpujob.Connection, large: bool) -> Case:
    frame = FRAMES[large][1:]
    operands = {"table": np.zeros((6, *frame), np.float32), "photon_energy": PHOTON_ENERGY}
    return Case(extents(frame), operands | constants(frame))


def aare_peer(raw: Array, out: Array) -> Peer | None:
    if not importlib.util.find_spec("aare"):
        return None
    peers = importlib.import_module("peers")
    converter = peers.aare_converter(peers.Module(raw, **constants(raw.shape[1:])), out.dtype)
    tolerance = 1e-6 if out.dtype.kind == "f" else 1e-3
    return Peer("aare", lambda raw, out, table: converter(raw, out), itemgetter("out"), tolerance)


def convert(element: str, gpu: gpujob.Connection, large: bool) -> Case:
    raw = frames(FRAMES[large], switched=0.1)
    out = np.zeros(raw.shape, DTYPES[element])
    made = table(gpu, raw.shape[1:], 0 if element == "f32" else PHOTON_ENERGY)
    return Case(extents(raw.shape), {"table": made, "raw": raw, "out": out}, aare_peer(raw, out))


def sum_(element: str, gpu: gpujob.Connection, large: bool) -> Case:
    count, (total, *frame) = (5, FRAMES[True]) if large else (3, (3, *FRAMES[False][1:]))
    raw = frames((total, *frame), switched=0.1)
    operands = {"table": table(gpu, tuple(frame)), "raw": raw.reshape(-1, count, *frame), "count": count}
    return Case(extents(raw.shape), operands | {"out": np.zeros((total // count, *frame), DTYPES[element])})


def image(element: str, gpu: gpujob.Connection, large: bool) -> Case:
    raw = frames(MODULES[large], switched=0.1)
    operands = {"table": table(gpu, raw.shape[1:]), "raw": raw[:, None], "count": 1}
    out = np.zeros((*raw.shape[:2], 514, 1030), DTYPES[element])
    return Case(extents(raw.shape), operands | {"out": out})


def assemble(element: str, gpu: gpujob.Connection, large: bool) -> Case:
    count, modules = (shape := MODULES[large])[:2]
    height, width = 551 * modules - 36, 1033
    operands = {
        "in_": noise(shape, DTYPES[element]),
        "origins": np.array([(551 * module, module) for module in range(modules)], np.uint32),
        "out": np.zeros((count, height, width), DTYPES[element]),
    }
    return Case(extents(shape), operands | {"height": height, "width": width})


def low_flux(gpu: gpujob.Connection, large: bool, record: int) -> tuple[Operands, int]:
    """Also returns the bytes that must be read: no pixel needs the constants of G1 or G2."""
    raw = frames(FRAMES[large], lit=0.002)
    made = table(gpu, raw.shape[1:])
    out = np.zeros((raw.size // 300, record), np.int32)
    return {"table": made, "raw": raw, "out": out}, raw.nbytes + made[:2].nbytes + out.nbytes


def sparse(gpu: gpujob.Connection, large: bool) -> Case:
    operands, moved = low_flux(gpu, large, 2)
    count = FRAMES[large][0]
    operands |= {"counts": np.zeros((count, 2), np.uint32), "statistics": np.zeros((count, 6), np.int64)}
    return Case(extents(FRAMES[large]), operands, moved=moved)


def clusters(gpu: gpujob.Connection, large: bool) -> Case:
    operands, moved = low_flux(gpu, large, 10)
    count, *frame = FRAMES[large]
    track, rms = np.zeros(frame, np.uint32), np.full(frame, RMS, np.float32)
    operands |= {"counts": np.zeros(count, np.uint32), "track": track, "rms": rms}
    operands |= {"columns": frame[1], "record": 10}
    return Case(extents(FRAMES[large]), operands, moved=moved + 2 * track.nbytes + rms.nbytes)


def drift(gpu: gpujob.Connection, large: bool) -> Case:
    frame = (3 * 509, 1021) if large else FRAMES[False][1:]
    made, out = table(gpu, frame), np.zeros(frame, np.float32)
    operands = {"table": made, "track": noise(frame, np.uint32, high=1 << 32), "drift": out}
    return Case(extents(frame), operands, moved=3 * out.nbytes)


def cases() -> Family:
    for maker in (darks, calibrate, prepare, sparse, clusters, drift):
        yield f"jungfrau.{maker.__name__}", maker
    for name, typed in {"convert": convert, "sum": sum_, "image": image, "assemble": assemble}.items():
        for element in DTYPES:
            yield f"jungfrau.{name}_{element}", partial(typed, element)
