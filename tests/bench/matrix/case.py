"""A row of the matrix: one job, described once for every interface."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gpujob
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Operands = dict[str, Any]


@dataclass
class Peer:
    """The same work in this process. `run` takes the operands, and must return what `output` does."""

    name: str
    run: Callable[..., Any]
    output: Callable[[Operands], Any]  # given the operands after the job, and its results
    tolerance: float = 0


@dataclass
class Case:
    """Outputs are given as zeros. An array may be a view with gaps; a kernel's names are as in Python."""

    size: str
    operands: Operands = field(default_factory=dict)
    peer: Peer | None = None
    moved: int | None = None  # bytes read and written, if not those of the operands
    operation: str | None = None  # if it is not the row's name


# Makes a row's case at the small or the large size, or None if the job has no size.
Maker = Callable[[gpujob.Connection, bool], Case | None]
Family = Iterator[tuple[str, Maker]]


def noise(shape: int | tuple[int, ...], dtype: DTypeLike, low: int = 0, high: int = 256) -> Array:
    """A long period, repeated, since drawing every number would take longer than the jobs."""
    return np.resize(np.random.default_rng(1).uniform(low, high, 100_003).astype(dtype), shape)


def extents(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
