"""The brick kernels, in the default layout, beside NumPy on a plain array."""

import itertools
from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Any

import gpujob
import numpy as np
from case import Array, Case, Family, Operands, Peer, extents, noise

Step = tuple[int, ...]  # dz, dy, dx

BRICK = 8
SIZES = {False: (8, 24, 40), True: (104, 136, 184)}
DTYPES = {"f32": np.float32, "f64": np.float64}
COEFF = np.linspace(0.01, 0.3, 27)
DISTANCES: Iterable[Step] = itertools.combinations_with_replacement(range(3), 3)
CUBE125 = dict(zip(DISTANCES, (0.1, 0.04, 0.03, 0.01, 0.006, 0.004, 0.005, 0.002, 0.003, 0.001), strict=True))


def box(radius: int) -> Iterable[Step]:
    return itertools.product(range(-radius, radius + 1), repeat=3)


def star(*weights: float) -> dict[Step, float]:
    return {step: weights[sum(map(abs, step))] for step in box(len(weights) - 1) if step.count(0) >= 2}


STAR7 = [(0, 0, 0), (0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0), (1, 0, 0), (-1, 0, 0)]
STENCILS: dict[str, dict[Step, float]] = {
    "star7": dict(zip(STAR7, COEFF, strict=False)),
    "cond7": dict(zip(STAR7, COEFF, strict=False)),
    "cube27": dict(zip(box(1), COEFF, strict=True)),
    "sym7": star(0.4, 0.1),
    "star13": star(0.4, 0.07, 0.03),
    "star25": star(0.1, 0.06, 0.045, 0.03, 0.015),
    "cube125": {step: CUBE125[tuple(sorted(map(abs, step)))] for step in box(2)},
}


def triple(name: str, values: Iterable[int]) -> Operands:
    return {f"{name}_{axis}": value for axis, value in zip("zyx", values, strict=True)}


def as_bricks(array: Array) -> Array:
    """A view with the axes: bricks along z, y and x, and then z, y and x within a brick."""
    split = [count for extent in array.shape for count in (extent // BRICK, BRICK)]
    return array.reshape(split).transpose(0, 2, 4, 1, 3, 5)


def conversion(verb: str, element: str, gpu: gpujob.Connection, large: bool) -> Case:
    size = SIZES[large]
    operands = {name: np.zeros(np.prod(size), DTYPES[element]) for name in ("storage", "array")}
    source, target = ("array", "storage") if verb == "pack" else ("storage", "array")
    operands[source][:] = noise(operands[source].size, DTYPES[element])

    def run(**arrays: Any) -> Any:
        views = {"array": as_bricks(arrays["array"].reshape(size))}
        views["storage"] = arrays["storage"].reshape(views["array"].shape)
        views[target][...] = views[source]
        return arrays[target]

    return Case(extents(size), operands | triple("size", size), Peer("numpy", run, itemgetter(target)))


def apply(name: str, field: Array) -> Any:
    """Adds up the neighbours that have one weight before it multiplies."""
    if name == "cond7":
        field = np.maximum(field, 0)
    out, shell = np.zeros((2, *(extent - 2 * BRICK for extent in field.shape)), field.dtype)
    for weight, group in itertools.groupby(sorted(STENCILS[name].items(), key=itemgetter(1)), itemgetter(1)):
        first, *others = (field[tuple(slice(BRICK + d, d - BRICK) for d in step)] for step, _ in group)
        for other in others:
            first = np.add(first, other, out=shell)
        out += np.multiply(first, float(weight), out=shell)
    return np.abs(out, out=out) if name == "cond7" else out


def stencil(name: str, element: str, gpu: gpujob.Connection, large: bool) -> Case:
    size, dtype = SIZES[large], DTYPES[element]
    field = noise(tuple(extent + 2 * BRICK for extent in size), dtype, -20, 80)
    bricks = as_bricks(field)
    operands = {"storage": np.zeros(field.size, dtype), "in_": bricks.flatten()}
    if "coeff" in gpu.kernels[f"brick.{name}_{element}"].parameters:
        operands["coeff"] = COEFF[: len(STENCILS[name])].astype(dtype)

    def interior(after: Operands) -> Any:
        inner = after["storage"].reshape(bricks.shape)[1:-1, 1:-1, 1:-1]
        return inner.transpose(0, 3, 1, 4, 2, 5).reshape(size)

    peer = Peer("numpy", lambda **_: apply(name, field), interior, 1e-5)
    layout = triple("size", size) | triple("ghost", [BRICK] * 3)
    return Case(extents(size), operands | layout, peer, moved=2 * int(np.prod(size)) * field.itemsize)


def adjacency(gpu: gpujob.Connection, large: bool) -> Case:
    shape = (53, 67, 71) if large else (3, 5, 7)
    return Case(extents(shape), {"adjacency": np.zeros((*shape, 27), np.uint32)} | triple("bricks", shape))


def cases() -> Family:
    yield "brick.adjacency", adjacency
    for element in DTYPES:
        for verb in ("pack", "unpack"):
            yield f"brick.{verb}_{element}", partial(conversion, verb, element)
        for name in STENCILS:
            yield f"brick.{name}_{element}", partial(stencil, name, element)
