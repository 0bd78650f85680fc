"""gpuctl buffer."""

import json

import numpy as np
import pytest
from numpy.lib import format as npy
from programs import gpuctl

TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]


@pytest.fixture
def buffer(any_daemon, tmp_path):
    """Runs `gpuctl buffer` in the test's folder, and afterwards removes the buffers."""

    def run(*args, status=0):
        return gpuctl("buffer", *args, "--socket", any_daemon, status=status, cwd=tmp_path)

    yield run
    if names := [entry["name"] for entry in json.loads(run("ls", "--json").stdout)["buffers"]]:
        run("rm", *names)


@pytest.fixture
def put(buffer, tmp_path):
    def store(array, *options, name="x", version=None, status=0):
        with (tmp_path / "in.npy").open("wb") as file:
            npy.write_array(file, array, version)
        return buffer("put", name, "in.npy", *options, status=status)

    return store


@pytest.fixture
def round_trip(buffer, put, tmp_path):
    def check(array, version=None):
        put(array, "--force", version=version)
        buffer("get", "x", "out.npy", "--force")
        back = np.load(tmp_path / "out.npy")
        assert (back.shape, back.dtype) == (array.shape, array.dtype.newbyteorder("<"))
        assert np.array_equal(back, array)

    return check


def numbers(shape, dtype):
    values = np.random.default_rng(1).integers(0, 120, (2, *shape))
    return np.asarray(values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def test_every_type_comes_back_from_either_byte_order(round_trip):
    for dtype in TYPES:
        round_trip(numbers((3, 5), "<" + dtype))
        round_trip(numbers((3, 5), ">" + dtype))


def test_every_version_shape_and_order_comes_back(round_trip):
    for version in (1, 0), (2, 0), (3, 0):
        round_trip(numbers((7,), "f4"), version)
    for shape in (), (0,), (3, 0, 2), (1,), (2, 3, 4, 5, 6):
        round_trip(numbers(shape, "i2"))
    round_trip(np.asfortranarray(numbers((5, 7, 3), "f8")))
    round_trip(np.asfortranarray(numbers((5, 7), ">c8")))


def test_an_array_of_several_pieces_comes_back(round_trip):
    round_trip(np.arange(3 * 1500001, dtype="u4").reshape(3, -1))


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (np.array([1, "a"], dtype=object), "object"),
        (np.zeros(3, dtype=[("x", "f4"), ("y", "u2")]), "structured"),
        (np.array(["text"]), "U4"),
        (np.zeros((1,) * 6), "6 axes"),
    ],
)
def test_what_a_buffer_cannot_hold_is_refused_by_name(buffer, put, array, named):
    assert named in put(array, status=1).stderr
    assert buffer("ls").stdout == "No named buffers.\n"


def test_a_truncated_file_leaves_the_old_buffer(buffer, put, tmp_path):
    put(np.arange(4))
    (tmp_path / "short.npy").write_bytes((tmp_path / "in.npy").read_bytes()[:-1])
    assert "truncated" in buffer("put", "x", "short.npy", "--force", status=1).stderr
    assert buffer("dump", "x").stdout == "0 1 2 3\n"


def test_the_edge_dump(buffer, put):
    for count, edge, text in [
        (10, 3, "0 1 2 ... 7 8 9"),
        (6, 3, "0 1 2 3 4 5"),
        (10, 1, "0 ... 9"),
        (10, 0, "..."),
        (3, 5, "0 1 2"),
        (0, 3, ""),
    ]:
        put(np.arange(count, dtype="i4"), "--force")
        assert buffer("dump", "x", "--edge", edge).stdout == text + "\n"


def test_the_dump_prints_every_kind_of_value_exactly(buffer, put):
    for values, dtype, text in [
        ([True, False], "?", "true false"),
        ([2**64 - 1], "u8", "18446744073709551615"),
        ([-(2**63), 2**53 + 1], "i8", "-9223372036854775808 9007199254740993"),
        ([-128], "i1", "-128"),
        ([0.1, 16777216, np.nan, -np.inf], "f4", "0.1 16777216 nan -inf"),
        ([0.1 + 0.2], "f8", "0.30000000000000004"),
        ([1.5, 65504], "f2", "1.5 65504"),
        ([1 - 2.5j, 0.1j], "c8", "1-2.5j 0+0.1j"),
    ]:
        put(np.array(values, dtype), "--force")
        assert buffer("dump", "x").stdout == text + "\n"


def test_nothing_is_replaced_without_force(buffer, put, tmp_path):
    put(np.arange(2))
    assert "--force" in put(np.arange(3), status=1).stderr
    assert buffer("dump", "x").stdout == "0 1\n"
    assert "--force" in buffer("get", "x", "in.npy", status=1).stderr
    assert np.load(tmp_path / "in.npy").shape == (3,)


def test_buffers_are_listed_and_removed(buffer, put, tmp_path):
    assert (
        put(np.zeros((3, 256), "f4"), "--device", 0, name="gain").stdout == "gain: f32[3,256] on device 0\n"
    )
    put(np.zeros((), "u1"), "--shared", "--durable", name="state")
    rows = {row[0]: row for row in map(str.split, buffer("ls").stdout.splitlines())}
    assert rows["gain"][1:6] == ["f32[3,256]", "3.00", "KiB", "0", "constant"]
    assert (rows["gain"][-1], rows["state"][-3], rows["state"][-1]) == ("no", "durable", "yes")

    assert "absent" in buffer("rm", "gain", "absent", "state", status=1).stderr
    assert buffer("ls").stdout == "No named buffers.\n"
    assert "gain" in buffer("get", "gain", "out.npy", status=1).stderr
    assert not (tmp_path / "out.npy").exists()


def test_wrong_usage(buffer, put):
    assert "name comes first" in buffer("put", "in.npy", "x", status=2).stderr
    assert ".npy" in buffer("get", "x", "out.txt", status=2).stderr
    assert "letters, digits" in put(np.arange(2), name="two words", status=1).stderr
    assert "device" in put(np.arange(2), "--device", 9, status=1).stderr
