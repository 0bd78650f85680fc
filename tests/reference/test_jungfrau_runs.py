"""The JUNGFRAU commands on recorded runs and streams, and against the peers' results and readers."""

import gzip
import json

import h5py
import numpy as np
import pytest
from beamline import LOST, convert_h5, finish, read_clusters, read_h5, receiver, running
from programs import convert, gpuctl

same = np.testing.assert_array_equal

# Frame numbers, the detector's shape, the region of interest as in --roi, and the missing words.
RUNS = {
    "four_modules": ([1], (1024, 2048), (0, 2047, 0, 1023), 0),
    "lost_packets": (range(101, 106), (512, 1024), (0, 1023, 0, 511), 536_576),
    "discard_partial": (range(1, 5), (512, 1024), (0, 1023, 0, 511), 262_144),
    "roi_one_module": (range(1, 4), (512, 1024), (240, 279, 250, 269), 0),
    "roi_four_modules": ([1, 2], (1024, 2048), (1010, 1039, 500, 529), 0),
    "roi_missing_ports": ([1, 2], (1024, 1024), (500, 539, 250, 779), 21_440),
}


@pytest.fixture(scope="module")
def master(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("receiver")
    for path in data.glob("receiver/*/run_*"):
        copy = folder / path.parent.name / path.name.removesuffix(".gz")
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    real = data / "real/dark_two_ports/jungfrau_double_master_0.json"
    return lambda name: real if name == "dark_two_ports" else folder / name / "run_master_0.json"


def sent(number, shape):
    y, x = np.indices(shape)
    module = y // 512 + x // 1024 * (shape[0] // 512)
    return (x % 1024 + 3 * (y % 512) + 17 * number + 1001 * module).astype("u2")


@pytest.mark.parametrize("name", RUNS)
def test_the_receivers_runs(master, name):
    numbers, shape, (left, right, top, bottom), missing = RUNS[name]
    out = convert_h5(None, master(name), "--raw")
    truth = np.stack([sent(number, shape)[top : bottom + 1, left : right + 1] for number in numbers])
    lost = out["data"] == LOST
    same(out["data"], np.where(lost, LOST, truth))
    same(out["frame_number"], numbers)
    assert lost.sum() == missing
    assert ("masked" in out["stderr"]) == (missing > 0)


def test_partial_rows(master):
    out = convert_h5(None, master("partial_rows"), "--raw")
    y, x = np.indices((512, 1024))
    truth = y // 4 + 1 + np.select([x >= 600, x >= 300], [0xC000, 0x4000])
    same(out["data"][0], np.where((y >= 224) & (y < 288), truth, LOST))
    assert "only 64 rows" in out["stderr"]


@pytest.mark.parametrize(
    "name", ["dark_two_ports", "four_modules", "lost_packets", "partial_rows", "roi_one_module"]
)
def test_aare_reads_the_same_frames(master, name):
    """It cannot read runs in which a port lacks frames, nor a region across modules that lie side by side."""
    aare = pytest.importorskip("aare")
    same(convert_h5(None, master(name), "--raw")["data"], aare.RawFile(master(name)).read()[1])


def test_the_real_darks(daemon, master, tmp_path):
    gpuctl("jungfrau", "calibrate", master("dark_two_ports"), "-o", tmp_path / "p.h5", "--socket", daemon)
    file = read_h5(tmp_path / "p.h5")
    assert round(10 * file["gains"][0].sum()) == 15_284_426_204
    assert [round(np.median(file[name][0]), 1) for name in ("gains", "gainsRMS")] == [2916.4, 27.5]
    assert np.count_nonzero(file["pixel_mask"]) == 3


@pytest.mark.parametrize(
    ("name", "detector"),
    [
        ("v6.4_chiptestboard_master_0.raw", "ChipTestBoard"),
        ("v7.1_mythen3_master_0.json", "Mythen3"),
        ("v7.2_eiger_master_0.json", "Eiger"),
        ("v8.0_chiptestboard_master_0.json", "ChipTestBoard"),
    ],
)
def test_other_detectors_are_refused_by_name(data, tmp_path, name, detector):
    line = ["jungfrau", "convert", data / "real/masters" / name, "--raw", "-o", tmp_path / "o.h5"]
    assert f"detector of type {detector};" in gpuctl(*line, status=1).stderr


@pytest.mark.parametrize("name", ["lost_packets", "roi_one_module", "roi_missing_ports"])
def test_a_replayed_stream_gives_the_frames_of_its_files(data, master, tmp_path, name):
    _, shape, roi, _ = RUNS[name]
    logs = sorted(data.glob(f"receiver/{name}/zmq_port?.jsonl"))
    padding = {102: np.r_[20:28, 508:512], 103: np.r_[:512]}
    line = ["--raw", "--roi", ",".join(map(str, roi)), "-o", tmp_path / "o.h5"]
    with receiver(len(logs)) as source, running("jungfrau", "convert", source.address, *line) as process:
        source.await_subscriber()
        for port, log in enumerate(logs):
            for header in map(json.loads, log.read_text().splitlines()):
                image = np.split(sent(header["frameNumber"], shape), len(logs))[port]
                image[padding.get(header["frameNumber"], [])] = LOST
                source.send(port, header, image if header["data"] else None)
        finish(process)
    live, files = read_h5(tmp_path / "o.h5"), convert_h5(None, master(name), "--raw")
    for dataset in ("data", "frame_number", "bunch_id", "missing_packets"):
        same(live[dataset], files[dataset])


def test_the_pedestals_of_sf_daq_and_aare(any_daemon, data, tmp_path):
    golden = data / "golden/pedestal"
    gpuctl("jungfrau", "calibrate", golden / "darks.npy", "-o", tmp_path / "p.h5", "--socket", any_daemon)
    file, mask = read_h5(tmp_path / "p.h5"), np.load(golden / "sfdaq_mask.npy")
    same(file["gains"], np.load(golden / "sfdaq_mean.npy"))
    np.testing.assert_allclose(file["gainsRMS"], np.load(golden / "sfdaq_rms.npy"), rtol=0, atol=1e-7)
    same(file["pixel_mask"] & ~(1 << 13), mask)
    same(file["gains"][:, mask == 0], np.load(golden / "aare_mean.npy")[:, mask == 0])


def test_the_files_of_jungfrau_utils(daemon, data, tmp_path):
    golden = data / "golden/hdf5"
    np.save(tmp_path / "raw.npy", np.tile(np.load(golden / "raw_tile.npy"), (64, 32)))
    constants = ["--pedestal", golden / "ju_pedestal.h5", "--gain", golden / "ju_gain.h5"]
    out = convert(daemon, tmp_path / "raw.npy", *constants, "--special", "plain")
    same(out, np.tile(np.load(golden / "ju_energy_tile.npy"), (64, 32)))


def test_tracking_as_in_jfconverter(any_daemon, data):
    golden = data / "golden/tracking"
    line = [golden / "raw.npy", "--darks", golden / "darks.npy", "--gain", golden / "gain.npy"]
    line += ["--shape", "1,240", "--photon-energy", 12.4, "--track"]
    theirs = np.load(golden / "jfconverter_photons_f32.npy")
    np.testing.assert_allclose(convert(any_daemon, *line, "--dtype", "f32"), theirs, rtol=3e-7, atol=0.002)
    for name, more in (("photons_i16", []), ("sum10_i32", ["--sum", 10])):
        difference = convert(any_daemon, *line, *more).reshape(-1, 240) - np.load(
            golden / f"jfconverter_{name}.npy"
        )
        assert abs(difference).max() <= 1
        assert np.mean(difference != 0) <= 0.001


@pytest.mark.parametrize(("size", "count"), [(3, 1607), (5, 1553)])
def test_aare_reads_the_clusters_that_it_would_find(daemon, data, tmp_path, size, count):
    golden, out = data / "golden/clusters", tmp_path / "o.clust"
    line = [golden / "raw.npy", "--darks", golden / "darks.npy", "--size", size, "-o", out]
    assert f"{count} clusters in ADU" in gpuctl("jungfrau", "clusters", *line, "--socket", daemon).stdout
    ours, theirs = read_clusters(out, size), read_clusters(golden / f"aare_{size}x{size}.clust", size)
    assert {n: c[["x", "y"]].tolist() for n, c in ours.items()} == {
        n: c[["x", "y"]].tolist() for n, c in theirs.items()
    }
    difference = np.concatenate([ours[n]["data"] - theirs[n]["data"] for n in ours])
    assert abs(difference).max() <= 1
    assert np.mean(difference != 0) < 0.001

    aare = pytest.importorskip("aare")
    with aare.ClusterFile(out, cluster_size=(size, size)) as file:
        for number, clusters in ours.items():
            frame = file.read_frame()
            assert frame.frame_number == number
            assert np.array(frame).tobytes() == clusters.tobytes()


@pytest.mark.parametrize(
    ("name", "modules", "options"),
    [
        ("ju_JF01T03", 3, ["--gaps", "keep"]),
        ("ju_JF22T01", 1, ["--gaps", "keep", "--turns", 3]),
        ("ju_interp", 1, ["--gaps", "interp"]),
    ],
)
def test_the_geometry_of_jungfrau_utils(daemon, data, tmp_path, name, modules, options):
    y, x = np.indices((512 * modules, 1024))
    np.save(tmp_path / "raw.npy", (1 + (7 * x + 13 * y) % 251).astype("u2"))
    np.save(tmp_path / "zero.npy", np.zeros((3, *y.shape), "u1"))
    out = convert(
        daemon, tmp_path / "raw.npy", "--pedestal", tmp_path / "zero.npy", "--special", "plain", *options
    )
    np.testing.assert_allclose(out[0], np.load(data / f"golden/geometry/{name}.npy"), rtol=0, atol=1e-4)


def test_a_chunk_is_laid_out_as_bitshuffles_own(data, tmp_path):
    golden = data / "golden/bitshuffle"
    words = np.load(golden / "int16.npy").view("u2")
    np.save(tmp_path / "raw.npy", words)
    gpuctl("jungfrau", "convert", tmp_path / "raw.npy", "--raw", "-o", tmp_path / "o.h5")
    with h5py.File(tmp_path / "o.h5") as file:
        same(file["entry/data/data"][0], words)
        ours = file["entry/data/data"].id.read_direct_chunk((0, 0, 0))[1]
    theirs = (golden / "int16.chunk").read_bytes()
    assert ours[:12] == theirs[:12]
    assert len(ours) < 1.1 * len(theirs)
