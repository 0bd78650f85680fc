"""The CMS kernels, on a detector of 1,800 modules that have two links each."""

from functools import cache

import gpujob
import numpy as np
from case import Case, Family, Operands

SLOTS, LINKS, FED_LINKS, LINK_ROCS = 57_600, 3_600, 48, 8
PAIRS = {False: 517, True: 300_007}
TIMEOUT_ROC = 29


def cabling() -> Operands:
    rocs = np.arange(SLOTS, dtype=np.uint32) - 1
    module = rocs // (2 * LINK_ROCS)
    return {
        "rawId": 0x14000000 | module << 2,
        "rocInDet": rocs % (2 * LINK_ROCS),
        "moduleInd": module,
        "bad": np.zeros(SLOTS, np.uint8),
        "size": LINKS * LINK_ROCS,
        "table": np.zeros(SLOTS + 1, np.uint64),
    }


def prepare(gpu: gpujob.Connection, large: bool) -> Case | None:
    return None if large else Case(f"{SLOTS} slots", cabling())


@cache
def event(gpu: gpujob.Connection, pairs: int) -> Operands:
    """Each pair of words is two pixels that touch. One word in a hundred is an error."""
    random = np.random.default_rng(1)
    link = np.sort(random.integers(0, LINKS, pairs))[:, None]
    roc = random.integers(1, LINK_ROCS + 1, (pairs, 1))
    roc = np.where(random.random((pairs, 2)) < 0.01, TIMEOUT_ROC, roc)
    address = random.integers(0, 26, (pairs, 1)) << 8 | random.integers(1, 81, (pairs, 1)) << 1 | np.arange(2)
    word = (link % FED_LINKS + 1) << 26 | roc << 21 | address << 8 | random.integers(0, 256, (pairs, 2))
    constants = cabling()
    gpu.run("cms.prepare", **constants)
    return {
        "table": constants["table"],
        "word": word.astype(np.uint32),
        "fedId": (link[:, 0] // FED_LINKS).astype(np.uint8),
    }


def digi(gpu: gpujob.Connection, large: bool) -> Case:
    pairs = PAIRS[large]
    narrow = {name: np.zeros((pairs, 2), np.uint16) for name in ("xx", "yy", "adc", "moduleInd")}
    wide = {name: np.zeros((pairs, 2), np.uint32) for name in ("digi", "rawIdArr")}
    operands = event(gpu, pairs) | narrow | wide | {"err": np.zeros((pairs // 20, 3), np.uint32)}
    entries = min(2 * pairs, LINKS * LINK_ROCS)
    moved = sum(array.nbytes for array in operands.values()) - operands["table"][entries:].nbytes
    return Case(f"{2 * pairs} words", operands, moved=moved)


def cluster(gpu: gpujob.Connection, large: bool) -> Case:
    words = 2 * PAIRS[large]
    digis: Operands = {"digi": np.zeros(words, np.uint32), "moduleInd": np.zeros(words, np.uint16)}
    gpu.run("cms.digi", **event(gpu, PAIRS[large]), **digis)
    return Case(f"{words} words", digis | {"cluster": np.zeros(words, np.int32)})


def cases() -> Family:
    for maker in (prepare, digi, cluster):
        yield f"cms.{maker.__name__}", maker
