"""A kernel's manifest, and checking a call against it. Sizes and ranges are for the daemon to check."""

import keyword
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from gpujob import _native
from gpujob.memory import OPERANDS, Buffer, dtype_named


@dataclass(frozen=True)
class Parameter:
    name: str  # as a keyword argument: `in` is `in_`
    dtype: np.dtype[Any]
    access: Literal["scalar", "read", "write", "read_write"]
    shape: tuple[int | str, ...]
    required: bool
    variable: bool  # only part of it is written
    help: str

    def __str__(self) -> str:
        shape = f"[{', '.join(map(str, self.shape))}]" if self.shape else ""
        return f"{self.name}: {self.dtype}{shape}"

    @property
    def is_written(self) -> bool:
        return "write" in self.access


def _parameter(described: dict[str, Any]) -> Parameter:
    name = described["name"]
    return Parameter(
        name=f"{name}_" if keyword.iskeyword(name) else name,
        dtype=dtype_named(described["type"]),
        access=described["access"],
        shape=tuple(described.get("shape", ())),
        required=not (described["optional"] or described.get("global")),
        variable=described["variable"],
        help=described["help"],
    )


def _native_kind(param: Parameter) -> str:
    return param.dtype.kind if param.access == "scalar" else "w" if param.is_written else "r"


def _check_scalar(param: Parameter, value: Any) -> None:
    if type(value) is int and 0 <= value < 1 << (8 * param.dtype.itemsize - 1):
        return  # it fits any type, and the rest is slow
    if not isinstance(value, numbers.Real if param.dtype.kind == "f" else numbers.Integral):
        raise TypeError(f"{param.name}: must be a number of type {param.dtype}, not {value!r:.40}")
    limits = np.iinfo(param.dtype) if param.dtype.kind in "ui" else None
    if limits and not limits.min <= cast(int, value) <= limits.max:
        raise ValueError(f"{param.name}: {value} does not fit in {param.dtype}")


def check_array(name: str, value: Any, dtype: np.dtype[Any], *, written: bool) -> None:
    """An array that is only read may have any type whose values all fit."""
    if not isinstance(value, OPERANDS):
        raise TypeError(f"{name}: must be a NumPy array or a Buffer of {dtype}, not {type(value).__name__}")
    casting: Literal["no", "equiv", "safe"] = (
        "no" if isinstance(value, Buffer) else "equiv" if written else "safe"
    )
    if value.dtype != dtype and not np.can_cast(value.dtype, dtype, casting):
        cure = "; convert it with astype() if no value is lost" if casting == "safe" else ""
        raise TypeError(f"{name}: must hold {dtype}, not {value.dtype}{cure}")
    if written and isinstance(value, np.ndarray) and not value.flags.writeable:
        raise ValueError(f"{name}: is written, but the array is read-only")


class Kernel:
    """Printing it shows how it is called."""

    def __init__(self, client: _native.Client, manifest: dict[str, Any]) -> None:
        self.name: str = manifest["name"]
        self.help: str = manifest["help"]
        self.results: tuple[str, ...] = tuple(manifest["results"])
        self.parameters = {param.name: param for param in map(_parameter, manifest["params"])}
        described = tuple((p.name, p.dtype, _native_kind(p), p.required) for p in self.parameters.values())
        self._native = client.kernel(self.name, described)

    def __repr__(self) -> str:
        params = (f"{param}{'' if param.required else ' = None'}" for param in self.parameters.values())
        return f"{self.name}({', '.join(params)})"

    def __str__(self) -> str:
        lines = (f"  {p.name} ({p.access}): {p.help}" for p in self.parameters.values())
        return "\n".join([repr(self), self.help, *lines])

    def check(self, arguments: Mapping[str, Any]) -> None:
        for name in arguments:
            if name not in self.parameters:
                raise TypeError(f"there is no parameter {name!r} in {self!r}")
        for name, param in self.parameters.items():
            value = arguments.get(name)
            if value is None:
                if param.required:
                    raise TypeError(f"{self.name} needs {param}")
            elif param.access == "scalar":
                _check_scalar(param, value)
            else:
                check_array(name, value, param.dtype, written=param.is_written)
