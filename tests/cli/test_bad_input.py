"""Bad files and bad usage are named. No daemon is within reach, so all is found before one is needed."""

import gzip
import os

import h5py
import numpy as np
import pytest
from programs import gpuctl


@pytest.fixture
def refusal(sim, tmp_path):
    """Converts with one file changed, and returns the message, which must name that file."""

    def run(role, path, *extra):
        before = os.listdir(tmp_path)
        words = sim.arguments(path, shape="101x203") if role == "raw" else sim.arguments(**{role: path})
        result = gpuctl("jungfrau", "convert", *words, *extra, "-o", tmp_path / "out.npy", status=1)
        assert f"{path.name}: " in result.stderr
        assert os.listdir(tmp_path) == before
        return result.stderr.partition(f"{path.name}: ")[2]

    return run


every_file = pytest.mark.parametrize(
    ("role", "name"),
    [("raw", "x.dat"), *((r, n) for r in ("raw", "pedestal", "gain", "mask") for n in ("x.npy", "x.bin"))],
)


def test_a_compression_that_hdf5_lacks(refusal, sim, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("gains", data=sim.pedestal.round(), compression="lzf")
    assert "gains needs HDF5's filter 32000 (lzf); save it" in refusal("pedestal", tmp_path / "x.h5")


@every_file
def test_missing(refusal, tmp_path, role, name):
    assert "missing" in refusal(role, tmp_path / name)


@every_file
def test_empty(refusal, tmp_path, role, name):
    (tmp_path / name).touch()
    assert "empty" in refusal(role, tmp_path / name)


@every_file
def test_truncated(refusal, sim, tmp_path, role, name):
    whole = (sim.folder / f"{role}.npy").read_bytes() if name == "x.npy" else getattr(sim, role).tobytes()
    for length in (3, 9, 40, len(whole) - 2):
        (tmp_path / name).write_bytes(whole[:length])
        assert "truncated" in refusal(role, tmp_path / name)


@pytest.mark.parametrize("name", ["x.bin.gz", "x.npy", "x.bin"])
@pytest.mark.parametrize("role", ["raw", "gain"])
def test_gzip(refusal, tmp_path, role, name):
    (tmp_path / name).write_bytes(gzip.compress(bytes(1000)))
    assert "gunzip" in refusal(role, tmp_path / name)


@pytest.mark.parametrize(
    ("role", "shape", "dtype", "words"),
    [
        ("raw", (2, 101, 203), "f4", "holds f32[2,101,203], but raw frames are u16"),
        ("raw", (), "u2", "holds u16[], but raw frames"),
        ("raw", (0, 101, 203), "u2", "empty"),
        ("raw", (2, 203, 101), "u2", "wrong shape"),
        ("raw", (2,), "O", "object"),
        ("raw", (2,), "u2,f4", "structured"),
        ("pedestal", (3, 101, 202), "f4", "wrong shape for the pedestal: holds f32[3,101,202]"),
        ("pedestal", (101, 203), "f4", "need 3, 4 or 6 maps of 101x203"),
        ("pedestal", (3, 203, 101), "f4", "transposed"),
        ("pedestal", (203, 101, 3), "f4", "wrong shape"),
        ("gain", (5, 101, 203), "f8", "wrong shape for the gain"),
        ("gain", (3, 101, 203), "c8", "wrong type for the gain"),
        ("mask", (203, 101), "u1", "transposed"),
        ("mask", (101, 203), "f4", "wrong type for the mask"),
    ],
)
def test_wrong_arrays(refusal, tmp_path, role, shape, dtype, words):
    np.save(tmp_path / "x.npy", np.zeros(shape, dtype))
    assert words in refusal(role, tmp_path / "x.npy")


def test_an_ambiguous_bin_file_is_not_guessed(refusal, tmp_path):
    np.ones((6, 101, 203), "f4").tofile(tmp_path / "x.bin")
    assert "could be f32[6,101,203] or f64[3,101,203]" in refusal("gain", tmp_path / "x.bin")


def test_hg0_needs_its_map(refusal, sim):
    assert "--hg0 needs" in refusal("gain", sim.folder / "gain.npy", "--hg0")


def test_what_is_not_a_data_file(refusal, tmp_path):
    os.mkfifo(tmp_path / "pipe.bin")
    (tmp_path / "folder.npy").mkdir()
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "notes.npy").write_text("hello")
    assert "pipe" in refusal("raw", tmp_path / "pipe.bin")
    assert "folder" in refusal("raw", tmp_path / "folder.npy")
    assert "unknown format" in refusal("raw", tmp_path / "notes.txt")
    assert "not a .npy file" in refusal("raw", tmp_path / "notes.npy")


def test_a_long_path_leaves_room_for_the_cause(refusal, tmp_path):
    assert "missing" in refusal("raw", tmp_path / ("d" * 200) / ("e" * 200) / "x.npy")


def test_a_file_name_stays_text(sim, tmp_path):
    line = ["jungfrau", "convert", *sim.arguments("a\033[2J\nb.npy"), "-o", tmp_path / "out.npy"]
    assert gpuctl(*line, status=1).stderr.startswith(r"gpuctl: a\x1b[2J\x0ab.npy: ")


@pytest.mark.parametrize("role", ["raw", "pedestal", "gain", "mask"])
def test_an_input_is_never_the_output(sim, tmp_path, role):
    (tmp_path / "alias.npy").symlink_to(sim.folder / f"{role}.npy")
    line = ["jungfrau", "convert", *sim.arguments(), "--force", "-o", tmp_path / "alias.npy"]
    assert "is also an input" in gpuctl(*line, status=1).stderr


def test_a_simulation_replaces_nothing_unasked(tmp_path):
    (tmp_path / "gain.npy").write_text("precious")
    assert "gain.npy: already exists" in gpuctl("jungfrau", "simulate", "-o", tmp_path, status=1).stderr
    assert os.listdir(tmp_path) == ["gain.npy"]


def test_a_disk_that_is_too_small_is_found_before_the_work(tmp_path):
    result = gpuctl("jungfrau", "simulate", "-o", tmp_path / "run", "--frames", 4_000_000_000, status=1)
    assert "disk is too full" in result.stderr
    assert os.listdir(tmp_path) == []


CONVERT = "jungfrau convert r.npy --pedestal p.npy --gain g.npy -o o.npy"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("statsu", "unknown command 'statsu'"),
        ("jungfrau", "jungfrau convert"),
        ("jungfrau conv", "unknown command 'jungfrau conv'"),
        ("status --jsno", "unknown option --jsno"),
        ("status --json=1", "--json takes no value"),
        ("status now", "unexpected argument now"),
        ("status --socket", "--socket needs a value"),
        ("jungfrau simulate", "needs --output"),
        ("jungfrau simulate -o d --frames -1", "--frames must be"),
        ("jungfrau simulate -o d --frames 0", "--frames must be"),
        ("jungfrau simulate -o d --seed 99999999999999999999", "--seed must be"),
        ("jungfrau simulate -o d --shape 4294967296x4294967296", "--shape"),
        ("jungfrau convert --pedestal p --gain g -o o.npy", "needs INPUT"),
        ("jungfrau convert r --pedestal p --photon-energy 9 -o o.npy", "needs --gain"),
        ("jungfrau convert r --pedestal --gain g -o o.npy", "--pedestal needs a value"),
        ("jungfrau convert r --pedestal p --gain g -o o.txt", "must end in .h5, .npy or .png"),
        (f"{CONVERT} --pedestal q.npy", "not 2"),
        (f"{CONVERT} --mask m.npy --mask n.npy", "--mask is given twice"),
        (f"{CONVERT} --dtype u8", "f32|i16|i32"),
        (f"{CONVERT} --special mar", "mark|plain"),
        (f"{CONVERT} --shape 512", "--shape must be"),
        (f"{CONVERT} --shape 0,0", "--shape"),
        *((f"{CONVERT} --photon-energy {e}", "--photon-energy must be") for e in ("0", "-1", "nan", "12keV")),
    ],
)
def test_wrong_usage(tmp_path, line, words):
    result = gpuctl(*line.split(), status=2, cwd=tmp_path)
    assert words in result.stderr
    assert result.stdout == ""
