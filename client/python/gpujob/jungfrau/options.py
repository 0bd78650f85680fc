"""The keyword arguments of each kind of processing. The library checks that they go together."""

import operator
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpujob.connection import choose


class _Common(TypedDict, total=False):
    fixed_gain: Literal["g0", "g1"]  # the detector was held in this stage
    sigmas: float  # tracking takes a pixel within this many rms for dark
    window: int  # frames that a tracked pedestal averages
    device: int  # by default modules are spread over all


class _Conversion(_Common, total=False):
    photon_energy: float  # keV; gives photons
    plain: bool  # convert masked, invalid and saturated words instead of marking them
    track: bool  # follow the drift of the G0 pedestal
    statistics: bool  # fill in those columns of the report


class ImageOptions(_Conversion, total=False):
    dtype: DTypeLike  # float32, int16 or int32
    sum: int  # frames in an image
    geometry: bool  # true to scale, with the modules in their places
    gaps: Literal["split", "keep", "mask", "interp"]
    turns: int  # quarters, anticlockwise
    origins: ArrayLike  # each module's first row and column


class SparseOptions(_Conversion, total=False):
    threshold: int  # photons
    veto: int  # keep only frames in which this many pixels reach it
    veto_switched: bool  # count the pixels in G1 and G2 instead


class ClusterOptions(_Common, total=False):
    size: int  # 3, 5, 7, 9 or 11


class Fields(NamedTuple):
    """As struct jungfrau_options."""

    product: int
    photon_energy: float = 0
    dtype: int = 0
    plain: bool = False
    fixed_gain: int = 0
    sum: int = 0
    statistics: bool = False
    track: bool = False
    sigmas: float = 0
    window: int = 0
    geometry: bool = False
    gaps: int = 0
    turns: int = 0
    origins: bytes = b""
    threshold: int = 0
    veto: int = 0
    veto_switched: bool = False
    size: int = 0
    device: int | None = None


_PRODUCTS = {ImageOptions: 0, SparseOptions: 2, ClusterOptions: 3}
_WORDS = {
    "dtype": {"float32": 1, "int16": 2, "int32": 3},
    "fixed_gain": {"g0": 1, "g1": 2},
    "gaps": {"split": 0, "keep": 1, "mask": 2, "interp": 3},
}
# The library would take 0 for "left out".
_LEAST = {"sum": 1, "window": 1, "threshold": 1, "size": 1, "veto": 0, "turns": 0, "device": 0}
_LARGEST_ORIGIN = 60000


def _field(name: str, value: Any) -> Any:
    if name in _WORDS:
        return choose(name, str(np.dtype(value)) if name == "dtype" else value, _WORDS[name])
    if name in _LEAST and not _LEAST[name] <= operator.index(value) < 1 << 31:
        raise ValueError(f"{name}: must be from {_LEAST[name]} to {(1 << 31) - 1}, not {value}")
    if name in ("photon_energy", "sigmas") and not 0 < value < np.inf:
        raise ValueError(f"{name}: must be above 0, not {value}")
    if name == "origins":
        places = np.asarray(value)
        if (
            places.shape[1:] != (2,)
            or places.dtype.kind not in "iu"
            or not np.all((places >= 0) & (places <= _LARGEST_ORIGIN))
        ):
            raise ValueError(f"origins: must be a (row, column) for each module, from 0 to {_LARGEST_ORIGIN}")
        return places.astype(np.uint32).tobytes()
    return value


def fields_for(kind: Any, options: Mapping[str, Any]) -> Fields:
    """`kind` is one of the three classes above. An option that is None is left out."""
    if unknown := [name for name in options if name not in kind.__annotations__]:
        raise TypeError(f"there is no option {unknown[0]!r}; there are {', '.join(kind.__annotations__)}")
    return Fields(
        _PRODUCTS[kind], **{name: _field(name, each) for name, each in options.items() if each is not None}
    )
