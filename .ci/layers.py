"""Checks that the includes of the C and CUDA files named point one way. Run it from the project's root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may include itself, the earlier ones that it names here, and all that those may include. A path
# belongs to the longest entry that it starts with, and with a * each folder is a layer of its own.
LAYERS = {
    "proto": [],
    "kernels": [],
    "kernels/*": ["kernels"],
    "daemon/backend": ["proto", "kernels"],
    "daemon/backend/*": ["daemon/backend"],
    "daemon": ["daemon/backend"],
    "daemon/worker": ["daemon"],
    "daemon/supervisor": ["daemon"],
    "daemon/main.c": ["daemon/worker", "daemon/supervisor"],
    "client/include": [],
    "client/examples": ["client/include"],
    "client": ["proto", "client/include"],
    "client/lib": ["client"],
    "client/formats": ["client"],
    "client/support": ["client/formats"],
    "client/jungfrau": ["client/formats"],
    "client/python": ["client/support", "client/jungfrau"],
    "client/gpuctl": ["client/support"],
    "client/gpuctl/*": ["client/gpuctl", "client/jungfrau"],
}

ALLOWED: dict[str, set[str]] = {}
for row, named in LAYERS.items():
    ALLOWED[row] = set(named).union(*(ALLOWED[earlier] for earlier in named))

# These are installed, so they are included by their bare names.
INSTALLED = {"gpujob.h": "client/include/gpujob.h", "kernel.h": "kernels/kernel.h"}

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def layer_of(path: Path) -> tuple[Path, str]:
    """Its layer, and that layer's entry in LAYERS. The entry is empty for what is in none, such as tests."""
    for layer in (path, *path.parents):
        if str(layer) in LAYERS:
            return layer, str(layer)
        if layer != path and f"{layer.parent}/*" in LAYERS:
            return layer, f"{layer.parent}/*"
    return path.parent, ""


def mistakes(file: Path) -> Iterator[str]:
    layer, entry = layer_of(file)
    for number, line in enumerate(file.read_text().splitlines() if entry else [], 1):
        if not (include := INCLUDE.match(line)):
            continue
        header = Path(INSTALLED.get(include[2], include[2]))
        if ".." in header.parts or (include[1] == '"' and not header.is_file()):
            yield f"{file}:{number}: name {header} by its path from the project's root"
        elif header.is_file():
            other, _ = layer_of(header)
            if other != layer and str(other) not in ALLOWED[entry]:
                yield f"{file}:{number}: {layer} may not include {other}; see .ci/layers.py"


if __name__ == "__main__":
    found = [mistake for name in sys.argv[1:] for mistake in mistakes(Path(name))]
    sys.exit("\n".join(found) or None)
