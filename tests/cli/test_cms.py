"""gpuctl cms digi on a made-up detector: FED framing, the other ways to give events, and bad input."""

import gzip
import struct

import numpy as np
import pytest
from programs import gpuctl

SLOTS = 57600
RAW_ID = 0x15045404  # an endcap module
NO_ID = 0xFFFFFFFF


def cabling(size=SLOTS, roc_in_det=0, module=None):
    """Every ROC is the first of a module, whose index is its FED's number."""
    modules = (np.arange(SLOTS) - 1).clip(0) // 384 if module is None else module
    columns = [np.full(SLOTS, value, "<u4") for value in (0, 0, 0, RAW_ID, roc_in_det, modules)]
    return b"".join(map(bytes, columns)) + bytes(SLOTS) + struct.pack("<I124x", size)


def u32(*values):
    return struct.pack(f"<{len(values)}I", *values)


def hit(row, link=1):
    """Its x is `row` and its y is 415."""
    return link << 26 | 1 << 21 | 2 * (80 - row) << 8 | 7


def header(fed, more=False):
    return 0x5000000100000000 | fed << 8 | more << 3


def trailer(length, flags=0):
    return 0xA << 60 | length << 32 | flags


def pair(row):
    return hit(row) | hit(row + 1) << 32


def event(*fragments):
    """Each fragment is a FED id and its 64-bit units."""
    parts = (u32(fed, 8 * len(units)) + np.array(units, "<u8").tobytes() for fed, *units in fragments)
    return u32(len(fragments)) + b"".join(parts)


def framed(fed, *payload):
    return (fed, header(fed), *payload, trailer(len(payload) + 2))


MAP = cabling()
DUMP = MAP + u32(4, hit(3), hit(4), hit(9, link=2), 26 << 21) + bytes([0, 5])


@pytest.fixture
def digi(daemon, tmp_path):
    """Takes the files' contents, and gives the outputs by name, or else the complaint."""

    def run(*flags, dump=DUMP, status=0, **files):
        (tmp_path / "dump.bin").write_bytes(dump)
        for name, contents in files.items():
            with (tmp_path / name).open("wb") as file:
                file.write(contents) if isinstance(contents, bytes) else np.save(file, contents)
            flags += ("--" + name.replace("_", "-"), name)
        result = gpuctl(
            "cms", "digi", "dump.bin", "-o", "out", "--socket", daemon, *flags, status=status, cwd=tmp_path
        )
        if status:
            return result.stderr
        return {path.stem: np.load(path).tolist() for path in tmp_path.glob("out/*")} | {
            "said": result.stdout
        }

    return run


def test_a_dump_gives_its_own_event(digi):
    out = digi("--repeat", 3, "--clusters")
    assert out.pop("said").startswith("out: 4 words, 3 digis, 2 modules, 2 clusters, 1 error, ")
    assert out == {
        "xx": [3, 4, 9, 0],
        "yy": [415, 415, 415, 0],
        "adc": [7, 7, 7, 0],
        "moduleInd": [0, 0, 5, 9999],
        "digi": [x + (415 << 11) + (7 << 22) for x in (3, 4, 9)] + [0],
        "rawIdArr": [RAW_ID] * 3 + [0],
        "cluster": [0, 0, 0, -9999],
        "err": [[NO_ID, 26 << 21, 26, 5]],
    }


def test_an_empty_event_gives_empty_arrays(digi):
    out = digi("--clusters", dump=MAP + u32(0))
    assert "0 modules" in out.pop("said")
    assert list(out.values()) == [[]] * 8


def test_arrays_may_have_any_integer_type(digi):
    out = digi(words=[hit(1), hit(2, link=40)], feds=np.array([3], ">i2"), bad_slots=[3 * 384 + 1])
    assert out["moduleInd"] == [9999, 3]


def test_the_skip_mask_holds_even_without_quality(digi):
    mask = np.arange(SLOTS) == 1
    words = [hit(1), hit(2, link=2)]
    out = digi("--no-quality", dump=MAP + u32(SLOTS) + bytes(mask), words=words, feds=[0], bad_slots=[9])
    assert out["moduleInd"] == [9999, 0]


def test_events_follow_one_another_and_share_no_cluster_or_run(digi):
    first = event(framed(1202, pair(10)), (1300,), framed(40, pair(70)), framed(1201, pair(20), pair(30)))
    out = digi("--clusters", raw=first + event() + event(framed(1202, pair(12), 27 << 21)))
    assert out["xx"] == [20, 21, 30, 31, 10, 11, 12, 13, 0, 0]
    assert out["moduleInd"] == [1, 1, 1, 1, 2, 2, 2, 2, 9999, 9999]
    assert out["cluster"] == [0, 0, 1, 1, 0, 0, 0, 0, -9999, -9999]
    assert out["events"] == [[6, 6, 2, 0, 0, 3], [0] * 6, [4, 2, 1, 1, 0, 1]]
    assert (out["err"], out["framing"]) == ([[NO_ID, 27 << 21, 27, 2]], [])
    assert "3 events, 10 words, 8 digis, 3 modules, 4 clusters, 1 error, 0 framing errors" in out["said"]


def test_the_fed_list_chooses_and_orders(digi):
    raw = event(*(framed(fed, pair(0)) for fed in (1200, 1201, 1349)))
    assert digi(raw=raw, fed_ids=u32(4, 1349, 40, 1250, 1200))["moduleInd"] == [149, 149, 0, 0]


@pytest.mark.parametrize(
    ("units", "kept", "faults"),
    [
        ([0x500000010004B000, pair(1), pair(3), 0xA000000400000000], 4, []),
        ([header(1200), trailer(2)], 0, []),
        ([header(1200, True), header(1200), pair(1), trailer(5), trailer(5, 8)], 2, []),
        ([8, pair(1), trailer(3)], 2, []),
        ([header(1201), pair(1), trailer(3)], 2, [(0, 32)]),
        ([header(1200), pair(1), 8], 2, [(2, 33)]),
        (
            [header(7, True), header(8), pair(1), trailer(4), trailer(6, 8)],
            2,
            [(0, 32), (1, 32), (4, 34), (3, 34)],
        ),
        ([header(1201), pair(1), trailer(3, 4)], 0, [(2, 39)]),
    ],
)
def test_framing(digi, units, kept, faults):
    out = digi(raw=event((1200, *units)))
    assert out["xx"] == list(range(1, kept + 1))
    assert out["framing"] == [[NO_ID, units[i], kind, 1200] for i, kind in faults]
    assert out["events"][0][4] == len(faults)


def test_no_errors_keeps_the_counts_and_no_records(digi):
    out = digi("--no-errors", raw=event((1200, header(1201), 27 << 21, trailer(3))))
    assert (out["err"], out["framing"], out["events"]) == ([], [], [[2, 0, 0, 1, 1, 0]])


GOOD = event(framed(1200, pair(1)))
REFUSALS = {
    "dump.bin: is truncated, or is not a dump.bin": {"dump": GOOD},
    "dump.bin: is truncated: an event of 4 words": {"dump": DUMP[:-1]},
    "dump.bin: is too long": {"dump": DUMP + b"\n"},
    "odd number of words, 1,": {"dump": MAP + u32(1, 0)},
    "claims 57601 slots": {"dump": cabling(size=SLOTS + 1) + u32(0)},
    "slot 1 of the cabling map has rocInDet 16": {"dump": cabling(roc_in_det=16) + u32(0)},
    "has module index 2000": {"dump": cabling(module=2000) + u32(0)},
    "dump.bin: is compressed with gzip": {"dump": gzip.compress(DUMP)},
    "without an event; add --raw": {"dump": MAP + u32(SLOTS) + bytes(SLOTS)},
    "words: has an odd number of words": {"words": [1], "feds": [0]},
    "feds: has 2 FED numbers, but 2 words need 1": {"words": [1, 2], "feds": [0, 0]},
    "element 0 is 1200, but FED numbers (ids less 1200)": {"words": [1, 2], "feds": [1200]},
    "words: is f64[2], but words are a list of integers": {"words": [1.0, 2.0], "feds": [0]},
    "element 1 is -1, but words": {"words": [1, -1], "feds": [0]},
    "element 0 is 57600, but slots are 0 to 57599": {"bad_slots": [SLOTS]},
    "bad_slots: is bool[1]": {"bad_slots": [True]},
    "ends within event 1, which starts at byte 36": {"raw": GOOD + GOOD[:-1]},
    "ends within event 2": {"raw": GOOD * 2 + b"\n"},
    "event 1, FED 1350: pixel FEDs are 1200 to 1349": {"raw": GOOD + event(framed(1350))},
    "must be a multiple of 8": {"raw": u32(1, 1200, 20) + bytes(20)},
    "at least 16": {"raw": event((1200, header(1200)))},
    "headers and trailers overlap": {"raw": event((1200, header(1200, True), trailer(2)))},
    "FED 1201: the fragment's headers": {"raw": event((1201, header(1201), trailer(2, 8)))},
    "two fragments": {"raw": event(framed(1200), framed(1200))},
    "raw: is compressed with gzip": {"raw": gzip.compress(GOOD)},
    "fed_ids: is not a FED list": {"raw": GOOD, "fed_ids": b"1200\n1201\n"},
    "lists FED 3,": {"raw": GOOD, "fed_ids": u32(1, 3)},
    "lists FED 1200 twice": {"raw": GOOD, "fed_ids": u32(2, 1200, 1200)},
}


@pytest.mark.parametrize("complaint", REFUSALS)
def test_bad_input_is_named_and_leaves_nothing(digi, tmp_path, complaint):
    assert complaint in digi(status=1, **REFUSALS[complaint])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--words w", "go together"),
        ("--words w --feds f --raw r", "not both"),
        ("--fed-ids f", "needs --raw"),
        ("--repeat 0", "--repeat"),
    ],
)
def test_wrong_usage(digi, flags, complaint):
    assert complaint in digi(*flags.split(), status=2)


def test_outputs_are_replaced_only_by_force(digi):
    assert digi(raw=GOOD)["xx"] == [1, 2]
    assert "--force" in digi(status=1)
    assert digi("--force")["xx"] == [3, 4, 9, 0]
