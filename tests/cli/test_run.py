"""gpuctl run, and gpuctl jungfrau split."""

import json

import numpy as np
import pytest
from programs import gpuctl, running_daemon

WORDS = np.arange(12, dtype="u4").reshape(3, 4)


@pytest.fixture
def do(any_daemon, tmp_path, monkeypatch):
    """Runs a gpuctl line in a folder that has WORDS in a.npy."""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", WORDS)
    return lambda line, status=0: gpuctl(*line.split(), "--socket", any_daemon, status=status)


def test_outputs_get_the_shape_of_the_inputs_and_results_are_printed(do):
    assert do("run memory.affine in=a.npy out=b.npy scale=3 add=0x10").stdout == "b.npy: u32[3,4]\n"
    assert np.array_equal(np.load("b.npy"), WORDS * 3 + 16)
    assert do("run memory.sum in=a.npy").stdout == "sum = 66\n"
    do("run memory.accumulate in=a.npy total=b.npy")
    assert np.array_equal(np.load("b.npy"), WORDS * 4 + 16)
    np.save("empty.npy", WORDS[:0])
    assert do("run memory.affine in=empty.npy out=c.npy scale=1").stdout == "c.npy: u32[0,4]\n"


def test_named_buffers_are_read_written_and_updated(do):
    do("run memory.affine in=a.npy out=doubled scale=2")
    do("buffer put total a.npy --durable --device 0")
    do("run memory.accumulate in=a.npy total=total")
    assert do("run memory.sum in=doubled").stdout == do("run memory.sum in=total").stdout == "sum = 132\n"
    assert "--force" in do("run memory.affine in=a.npy out=doubled scale=3", 1).stderr
    do("run memory.affine in=doubled out=doubled scale=2 --force")
    assert do("buffer dump doubled --edge 2").stdout == "0 4 ... 40 44\n"
    assert "durable" in do("run memory.accumulate in=a.npy total=doubled", 1).stderr
    do("buffer rm doubled total")


def test_two_kernels_convert_frames(do, sim):
    maps = " ".join(f"{name}={sim.folder}/{name}.npy" for name in ("pedestal", "gain", "mask"))
    np.save("raw.npy", sim.raw[:2])
    do(f"run jungfrau.prepare {maps} photon_energy=12.4 table=table")
    do("run jungfrau.convert_i16 table=table raw=raw.npy out=photons.npy")
    do("buffer rm table")
    assert np.array_equal(np.load("photons.npy"), sim.photons[:2])


def test_long_files_pass_through_in_pieces(do):
    words = np.random.default_rng(1).integers(0, 1 << 32, (401, 1009), "u4")
    np.save("a.npy", np.asfortranarray(words))
    do("run memory.affine in=a.npy out=b.npy scale=3")
    do("run memory.accumulate in=a.npy total=b.npy")
    assert np.array_equal(np.load("b.npy"), words * 4)
    assert do("run memory.sum in=a.npy").stdout == f"sum = {words.sum(dtype='u8')}\n"


def test_state_goes_from_piece_to_piece(do):
    np.save("raw.npy", np.random.default_rng(1).integers(0, 4000, (1201, 1009), "u2"))
    np.save("sums.npy", np.zeros((6, 1009), "u8"))
    do("buffer put sums sums.npy --durable")
    whole, cut = (do(f"run jungfrau.darks raw=raw.npy sums={sums}").stdout for sums in ("sums", "sums.npy"))
    do("buffer get sums whole.npy")
    do("buffer rm sums")
    assert "g0 = 1201\n" in whole and "g0 = 1201\n" in cut
    assert np.load("sums.npy").any() and np.array_equal(np.load("sums.npy"), np.load("whole.npy"))


def test_a_file_may_be_larger_than_the_shared_memory_allowed(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(3_000_001, "u4"))
    with running_daemon("--limits.client.pinned_bytes=4M") as socket:
        result = gpuctl("run", "memory.sum", "in=a.npy", "--socket", socket, cwd=tmp_path)
    assert result.stdout == "sum = 3000001\n"


def test_a_mistake_is_named_and_leaves_no_file(do, tmp_path):
    np.save("real.npy", WORDS.astype("f4"))
    np.save("short.npy", WORDS[:2])
    for line, status, named in [
        ("nothing", 1, 'there is no "nothing"'),
        ("memory.affine in=a.npy out=b.npy", 2, "needs scale=NUMBER"),
        ("memory.affine in=a.npy out=b.npy scale=1.5", 2, "scale must be"),
        ("memory.affine in=a.npy out=b.npy scale=-1", 2, "scale must be"),
        ("memory.affine in=a.npy out=b.npy scale=4294967296", 1, "scale"),
        ("memory.affine in=a.npy out=b.npy scale=1 scale=1", 2, "twice"),
        ("memory.affine in=a.npy out=b.npy scale=1 colour=2", 2, "no parameter 'colour'"),
        ("memory.affine a.npy", 2, "PARAM=VALUE"),
        ("memory.affine in=real.npy out=b.npy scale=1", 1, "wrong type"),
        ("memory.affine in=absent.npy out=b.npy scale=1", 1, "absent.npy"),
        ("memory.affine in=a.dat out=b.npy scale=1", 1, "must end in .npy"),
        ("memory.affine in=a.npy out=real.npy scale=1", 1, "--force"),
        ("memory.affine in=a.npy out=a.npy scale=2 --force", 1, "input"),
        ("memory.accumulate in=short.npy total=a.npy", 1, "wrong shape"),
    ]:
        assert named in do("run " + line, status).stderr, line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "real.npy", "short.npy"]
    assert np.array_equal(np.load("a.npy"), WORDS)


def test_run_starts_a_private_daemon_which_keeps_no_buffers(tmp_path, unnamed):
    np.save(tmp_path / "a.npy", WORDS)
    options = {"env": unnamed, "cwd": tmp_path}
    assert gpuctl("run", "memory.sum", "in=a.npy", **options).stdout == "sum = 66\n"
    assert "private daemon keeps none" in gpuctl("run", "memory.sum", "in=a", status=1, **options).stderr


@pytest.mark.parametrize("divisions", [1, 2, 5, 22, 45])
def test_split_deals_column_ranges_to_the_devices(do, divisions):
    frames = np.arange(6 * (8 + 35), dtype="u2").reshape(6, -1)
    frames.tofile("run.dat")
    text = do(f"jungfrau split run.dat --shape 5,7 --divisions {divisions} -o parts").stdout
    devices = len(json.loads(do("devices --json").stdout)["devices"])
    width = -(-frames.shape[1] // divisions)
    for k, row in zip(range(divisions), text.splitlines()[1:], strict=False):
        part = np.load(f"parts/part{k}.npy")
        assert part.dtype == "u2"
        assert np.array_equal(part, frames[:, k * width : (k + 1) * width])
        assert row.split()[:2] == [str(k), str(k % devices)]
    assert text.endswith(" GB/s\n")


def test_split_refuses_a_truncated_file_and_existing_parts(do, tmp_path):
    np.zeros((2, 8 + 512 * 1024), "u2").tofile("run.dat")
    do("jungfrau split run.dat --divisions 3 -o parts")
    assert [np.load(f"parts/part{k}.npy").shape for k in (0, 2)] == [(2, 174766), (2, 174764)]
    assert "--force" in do("jungfrau split run.dat --divisions 3 -o parts", 1).stderr
    assert "--divisions" in do("jungfrau split run.dat --divisions 0", 2).stderr
    np.zeros(8 + 512 * 1024 + 1, "u2").tofile("run.dat")
    assert "truncated" in do("jungfrau split run.dat -o more", 1).stderr
    assert not (tmp_path / "more").exists()


def test_a_split_that_fails_leaves_only_the_folders_that_were_there(tmp_path):
    np.zeros(8 + 35, "u2").tofile(tmp_path / "run.dat")
    (tmp_path / "old").mkdir()
    long = "b" * 300
    for folder, cause in ("old/new//parts/", "no daemon"), ("old", "no daemon"), ("old/a/" + long, "long"):
        words = [tmp_path / "run.dat", "--shape", "5,7", "-o", f"{tmp_path}/{folder}"]
        assert cause in gpuctl("jungfrau", "split", *words, status=1).stderr
        assert not list((tmp_path / "old").iterdir())
