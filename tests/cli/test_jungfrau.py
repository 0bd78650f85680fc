"""The JUNGFRAU commands from darks to analysis files, against arithmetic done here."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import hdf5plugin
import numpy as np
import pytest
from beamline import (
    END,
    convert_h5,
    finish,
    read_clusters,
    read_h5,
    receiver,
    running,
    stream_header,
    write_run,
)
from PIL import Image
from programs import BIN, ENVIRONMENT, blocks, convert, gpuctl, running_daemon

same = np.testing.assert_array_equal
FOUR_MODULES = {"ports": (2, 2), "corner": (500, 1010)}
PHOTONS = ["--photon-energy", 10]


def in_detector(array, fill=0):
    """The 24 x 30 pixels where four modules meet, among all of them, stacked."""
    whole = np.full((*array.shape[:-2], 1024, 2048), fill, array.dtype)
    whole[..., 500:524, 1010:1040] = array
    return np.concatenate(np.split(whole, 2, axis=-1), axis=-2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A region of interest across four modules: darks, and single photons on a pedestal that has moved."""
    folder, random, shape = tmp_path_factory.mktemp("run"), np.random.default_rng(5), (24, 30)
    level = random.integers(2000, 3000, shape) + np.reshape([0, 11000, 11500], (3, 1, 1))
    darks = level[:, None] + random.integers(-20, 21, (3, 40, *shape))
    darks[:, :, 3, 4] = 1000
    mean, rms = darks.mean(1), darks.std(1)
    darks = (darks + np.reshape([0, 0x4000, 0xC000], (3, 1, 1, 1))).astype("u2")

    hits = np.zeros((50, *shape), int)
    hits[:, 1::5, 1::5] = random.random((50, 5, 6)) < np.linspace(0, 0.5, 50)[:, None, None]
    gain = random.uniform(38, 42, shape).astype("f4") * np.reshape([1, -1 / 32, -1 / 256], (3, 1, 1))
    frames = (level[0] + 8 + random.integers(-9, 10, hits.shape) + hits * 10 * gain[0]).astype("u2")
    np.save(folder / "gain.npy", in_detector(gain.astype("f4"), 1))
    master = write_run(folder, frames, **FOUR_MODULES)
    dark = write_run(folder, np.concatenate(darks[[1, 2, 0]]), name="dark", **FOUR_MODULES)
    values = (frames - mean[0].astype("f4")) * (np.float32(0.1) / gain[0].astype("f4"))
    values[:, 3, 4] = np.nan
    line = [master, "--darks", dark, "--gain", folder / "gain.npy"]
    return SimpleNamespace(**locals())


def rounded(values, dtype):
    return np.where(np.isnan(values), np.iinfo(dtype).min, np.rint(values.astype("f8"))).astype(dtype)


def test_a_pedestal_file_has_the_whole_detector(daemon, run, tmp_path):
    said = gpuctl("jungfrau", "calibrate", run.dark, "-o", tmp_path / "p.h5", "--socket", daemon).stdout
    assert "40 + 40 + 40 darks in G0, G1 and G2, 1 pixel masked" in said
    file, mask = read_h5(tmp_path / "p.h5"), np.zeros(run.shape, "i8")
    mask[3, 4] = 1 << 9 | 1 << 10 | 1 << 12
    assert np.array_equal(file["gains"], in_detector(run.mean))
    assert np.abs(file["gainsRMS"] - in_detector(run.rms)).max() < 1e-9
    assert file["pixel_mask"].dtype == np.int64
    assert np.array_equal(file["pixel_mask"], in_detector(mask, 1))

    line = [run.master, "--pedestal", tmp_path / "p.h5", *run.line[3:], *PHOTONS, "--dtype", "f32"]
    same(convert(daemon, *line), run.values)


def test_darks_give_photons_in_a_nexus_file(any_daemon, run, tmp_path):
    gpuctl(
        "jungfrau",
        "convert",
        *run.line,
        *PHOTONS,
        "--statistics",
        "-o",
        tmp_path / "o.h5",
        "--socket",
        any_daemon,
    )
    out = read_h5(tmp_path / "o.h5")
    assert out["data"].dtype == np.int16
    same(out["data"], np.where(np.isnan(run.values), -32768, run.hits))
    same(out["pixel_mask"], np.isnan(run.values[0]) * 2)
    same(out["total"], run.hits.sum((1, 2)))
    same(out["maximum"], np.nanmax(run.values, (1, 2)))
    same(out["first_pixel"], [500, 1010])
    assert (out["photon_energy"], out["darks"].decode()) == (10, str(run.dark))
    with h5py.File(tmp_path / "o.h5") as file:
        data = file["entry/data/data"]
        assert (file["entry"].attrs["NX_class"], data.parent.attrs["signal"]) == ("NXentry", "data")
        assert (data.chunks, data.maxshape[0], data.attrs["units"]) == ((1, 24, 30), None, "photons")
        assert data.id.get_create_plist().get_filter(0)[:3] == (32008, 1, (0, 4, 2, 0, 2))


def test_without_gains_the_result_is_in_adu(daemon, run):
    out = convert(daemon, *run.line[:3])
    same(out, np.where(np.isnan(run.values), np.nan, run.frames - run.mean[0].astype("f4")))


def test_a_gain_file_for_each_module(daemon, run, tmp_path):
    paths = [tmp_path / f"m{i}.bin" for i in range(4)]
    for path, maps in zip(paths, np.split(np.load(run.folder / "gain.npy"), 4, axis=1), strict=True):
        maps.tofile(path)
    same(convert(daemon, *run.line[:4], *paths, *PHOTONS, "--dtype", "f32"), run.values)
    line = ["jungfrau", "convert", *run.line[:4], paths[0], "-o", tmp_path / "o.h5"]
    assert "has 4 modules, so give one gain file for each" in gpuctl(*line, status=1).stderr


def test_named_stages_and_missing_ones(daemon, run, tmp_path):
    out = convert_h5(daemon, *run.line[:3], "--stages", "skip:80,g0:40")
    same(out["data"], convert(daemon, *run.line[:3]))
    assert out["stderr"] == ""
    line = ["jungfrau", "convert", *run.line[:3], "-o", tmp_path / "o.h5", "--socket", daemon]
    assert "no darks or pedestals for G0" in gpuctl(*line, "--stages", "g1:40,g2:40,skip:40", status=1).stderr
    line += [*run.line[3:], *PHOTONS, "--stages", "skip:80,g0:40", "--veto-switched", 1]
    assert "needs darks or pedestals for both" in gpuctl(*line, status=1).stderr


@pytest.mark.parametrize("saved", [False, True])
def test_words_of_a_stage_without_darks_are_invalid(any_daemon, run, tmp_path, saved):
    frames = run.frames[:4].copy()
    frames[1, 5, 5:8], frames[2, 3, 4], frames[3, 20, 9] = 0xC000 + 900, 0xC000 + 900, 0x4000 + 900
    np.save(tmp_path / "raw.npy", frames)
    np.save(tmp_path / "darks.npy", np.concatenate(run.darks[:2]))
    line = [tmp_path / "raw.npy", "--darks", tmp_path / "darks.npy"]
    if saved:
        gpuctl("jungfrau", "calibrate", line[2], "-o", tmp_path / "p.h5", "--socket", any_daemon)
        line[1:] = ["--pedestal", tmp_path / "p.h5"]
    stages = np.where(np.isnan(run.values[:4]), 4, frames >> 14)
    values = (frames & 0x3FFF) - np.where(stages, run.mean[1], run.mean[0]).astype("f4")

    out = convert_h5(any_daemon, *line)
    same(out["data"], np.where(stages < 3, values, np.nan))
    assert "for G2, so words there are marked as invalid; the run has 3 invalid words" in out["stderr"]
    out = convert_h5(any_daemon, *line, "--stage-map", "--statistics")
    same(out["data"], stages)
    same([out["invalid_pixels"], out["g1_pixels"], out["g2_pixels"]], [[0, 3, 0, 0], [0, 0, 0, 1], [0] * 4])


def test_a_map_of_stages(daemon, sim):
    stages = np.where(sim.mask, 4, np.minimum(sim.raw >> 14, 2))
    out = convert_h5(daemon, *sim.arguments(), "--stage-map")["data"]
    assert out.dtype == np.uint8
    assert np.array_equal(out, stages)


def test_several_storage_cells_are_only_assembled(daemon, run, tmp_path):
    master = write_run(tmp_path, run.frames, daq_info=[0xF00, 0], **FOUR_MODULES)
    rest = ["-o", tmp_path / "o.h5", "--socket", daemon]
    said = "frame 2 is from storage cell 0, and earlier ones from cell 15"
    assert said in gpuctl("jungfrau", "calibrate", master, *rest, status=1).stderr
    assert said in gpuctl("jungfrau", "convert", master, *run.line[1:], *rest, status=1).stderr
    np.save(tmp_path / "darks.npy", run.darks[0])
    rest += ["--darks", tmp_path / "darks.npy"]
    with receiver() as source, running("jungfrau", "convert", source.address, *rest) as process:
        source.await_subscriber()
        for number, info in ((1, 0xF00), (2, 0)):
            source.send(0, stream_header(number, run.frames[0], detSpec3=info), run.frames[0])
        assert said in finish(process, 1)
    assert not (tmp_path / "o.h5").exists()
    same(convert_h5(None, master, "--raw")["data"], run.frames)


def test_a_run_without_daq_info_fits_any_darks(daemon, run, tmp_path):
    master = write_run(tmp_path, run.frames, daq_info=[0], **FOUR_MODULES)
    same(convert(daemon, master, *run.line[1:], *PHOTONS, "--dtype", "f32"), run.values)


def test_darks_from_a_stream(daemon, run, tmp_path):
    line = ["-o", tmp_path / "p.h5", "--socket", daemon]
    with receiver() as source, running("jungfrau", "calibrate", source.address, *line) as process:
        source.await_subscriber()
        for number, frame in enumerate(np.concatenate(run.darks), 1):
            source.send(0, stream_header(number, frame), frame)
        source.send(0, END)
        finish(process)
    same(read_h5(tmp_path / "p.h5")["gains"], run.mean)


def test_darks_that_do_not_fit_the_run(run, tmp_path):
    def said(**changes):
        dark = write_run(tmp_path, run.frames[:2], **{**FOUR_MODULES, **changes})
        return gpuctl(
            "jungfrau", "convert", run.master, "--darks", dark, "-o", tmp_path / "o.h5", status=1
        ).stderr

    assert "darks do not cover the run" in said(corner=(501, 1010))
    assert "darks were taken in HG0" in said(daq_info=[0xF01])
    assert "darks are from storage cell 2 and the run from cell 15" in said(daq_info=[0x200])
    assert "exposed for 20 us and the run for 10 us" in said(master={"Exptime": "20us"})


def test_darks_with_beam_are_questioned(daemon, sim):
    out = convert_h5(daemon, sim.folder / "raw.npy", "--darks", sim.folder / "raw.npy")
    assert f"the darks mask {np.count_nonzero(out['pixel_mask'])} of {sim.mask.size} pixels" in out["stderr"]


def test_a_module_without_darks_is_masked(daemon, run, tmp_path):
    lost = {(3, number): None for number in range(1, 41)}
    dark = write_run(tmp_path, run.darks[0], lost=lost, **FOUR_MODULES)
    masked = np.isnan(run.values[0])
    masked[12:, 14:] = True
    same(np.isnan(convert(daemon, run.master, "--darks", dark)[0]), masked)


def summed(values, count):
    return np.stack([sum(values[i + 1 : i + count], values[i]) for i in range(0, len(values), count)])


def test_sums(any_daemon, run):
    out = convert_h5(any_daemon, *run.line, *PHOTONS, "--sum", 8)
    same(out["data"], rounded(summed(run.values, 8), "i4"))
    same(out["frames_summed"], [8] * 6 + [2])
    same(out["frame_number"], range(1, 51, 8))


@pytest.mark.parametrize("count", [100, 500, 548, 1000])
def test_sums_that_span_batches(daemon, sim, count):
    values = np.tile(convert(daemon, *sim.arguments(dtype="f32")), (4, 1, 1))
    out = convert(daemon, *sim.arguments(*[sim.folder / "raw.npy"] * 4, dtype="f32", sum=count))
    same(out, summed(values, count))


def tracked(run, frames):
    """The G0 pedestal after each frame, with sigmas 3 and a window of 10."""
    pedestal, history = run.mean[0].astype("f4"), []
    for frame in frames:
        step = frame - pedestal
        pedestal = np.where(
            abs(step) < 3 * run.rms[0].astype("f4"), pedestal + step * np.float32(0.1), pedestal
        )
        history.append(pedestal)
    return np.stack(history)


def test_tracking(any_daemon, run):
    out = convert_h5(any_daemon, *run.line[:3], "--track", "--sigmas", 3, "--window", 10)
    pedestals = tracked(run, run.frames)
    same(out["data"], np.where(np.isnan(run.values), np.nan, run.frames - pedestals))
    same(out["pedestal_drift"], pedestals[-1] - run.mean[0].astype("f4"))
    assert 7 < np.median(out["pedestal_drift"]) < 9


def test_a_tracked_sum_survives_the_workers_death(run, tmp_path):
    np.save(tmp_path / "darks.npy", np.concatenate(run.darks))
    frames = np.resize(run.frames, (4200, *run.shape))
    line = ["--darks", tmp_path / "darks.npy", "--track", "--sigmas", 3, "--window", 10, "--sum", 4200]
    with running_daemon("--backend", "cpu", "--pool", "none") as daemon, receiver() as source:

        def status():
            return json.loads(gpuctl("status", "--json", "--socket", daemon).stdout)

        def jobs():
            return sum(client["jobs"] for client in status()["clients"])

        with running(
            "jungfrau", "convert", source.address, *line, "-o", tmp_path / "o.npy", "--socket", daemon
        ) as p:
            source.await_subscriber()
            while "waiting for frames" not in p.stderr.readline():
                assert p.poll() is None
            before = jobs()
            for number, frame in enumerate(frames, 1):
                source.send(0, stream_header(number, frame), frame)
                if number == 2000:
                    while jobs() == before:
                        assert p.poll() is None
                    os.kill(status()["devices"][0]["worker_pid"], signal.SIGKILL)
            source.send(0, END)
            finish(p)
    values = np.where(np.isnan(run.values[0]), np.nan, frames - tracked(run, frames))
    same(np.load(tmp_path / "o.npy"), summed(values, 4200))


@pytest.mark.parametrize("veto", [0, 8])
def test_sparse_output(any_daemon, run, veto):
    out = convert_h5(any_daemon, *run.line, *PHOTONS, *(["--veto", veto] if veto else ["--sparse"]))
    lit = run.hits.sum((1, 2))
    assert 0 < (lit < 8).sum() < len(lit)
    same(out["lit_pixels"], lit)
    same(out["vetoed"], lit < veto)
    same(out["entries"], lit * (lit >= veto))
    same(out["pixel"], np.nonzero(run.hits[lit >= veto].reshape(-1, 24 * 30))[1])
    same(out["data"], np.ones(len(out["pixel"])))


def test_long_sparse_lists(daemon, sim):
    out, lit = convert_h5(daemon, *sim.arguments(threshold=2)), sim.photons >= 2
    same(out["data"], sim.photons[lit].astype("i8") + (sim.photons[lit] == 32767) * (2**31 - 32768))
    same(out["pixel"], np.nonzero(lit.reshape(len(lit), -1))[1])
    same(out["saturated_pixels"], (sim.photons == 32767).sum((1, 2)))


def test_clusters_are_the_photons(any_daemon, run, tmp_path):
    gpuctl("jungfrau", "clusters", *run.line, "-o", tmp_path / "o.clust", "--socket", any_daemon)
    frames = read_clusters(tmp_path / "o.clust")
    assert list(frames) == list(range(1, 51))
    for clusters, hits in zip(frames.values(), run.hits, strict=True):
        same(np.reshape(sorted(clusters[["y", "x"]].tolist()), (-1, 2)), np.argwhere(hits))
        assert (abs(clusters["data"][:, 4] - 10_000) < 800).all()


def test_a_picture_of_the_clusters(daemon, run, tmp_path):
    gpuctl("jungfrau", "clusters", *run.line, "-o", tmp_path / "o.png", "--socket", daemon)
    colours = np.asarray(Image.open(tmp_path / "o.png").convert("RGB"))[: 24 * 9 : 9, : 30 * 9 : 9]
    same(colours[3, 4], [128, 128, 128])
    light, hits = (
        colours.sum(-1, dtype=int)[~np.isnan(run.values[0])],
        run.hits.sum(0)[~np.isnan(run.values[0])],
    )
    assert (np.diff(light[np.argsort(hits)]) >= 0).all()
    assert len(set(light)) == len(set(hits))


def test_a_picture_of_a_sum_shows_marks(daemon, sim, tmp_path):
    gpuctl("jungfrau", "convert", *sim.arguments(), "-o", tmp_path / "o.png", "--socket", daemon)
    colours = np.asarray(Image.open(tmp_path / "o.png").convert("RGB"))[:202:2, :406:2]
    same((colours == 128).all(-1), sim.mask)
    same((colours == 255).all(-1), (sim.photons == 32767).any(0))
    assert len(np.unique(colours.reshape(-1, 3), axis=0)) > 100


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two modules side by side, whose words are their values."""
    folder = tmp_path_factory.mktemp("pair")
    frames = 4 * np.random.default_rng(2).integers(1, 1000, (1, 512, 2048), np.uint16)
    mask = np.zeros((512, 2048), "u1")
    mask[255, 1024 + 256] = 1
    np.save(folder / "mask.npy", mask)
    np.save(folder / "pedestal.npy", np.zeros((3, 1024, 1024), "u1"))
    return frames, write_run(folder, frames, ports=(1, 2)), folder


def split(module):
    ys, xs = (
        np.repeat(np.arange(n), [1 + (0 < i < n - 1 and i % 256 in (0, 255)) for i in range(n)])
        for n in (512, 1024)
    )
    return (module / np.outer(np.bincount(ys), np.bincount(xs)))[np.ix_(ys, xs)]


@pytest.mark.parametrize("turns", [0, 1])
def test_geometry(any_daemon, pair, turns):
    frames, master, folder = pair
    line = [master, "--pedestal", folder / "pedestal.npy", "--mask", folder / "mask.npy", "--dtype", "i16"]
    out = convert_h5(any_daemon, *line, "--turns", turns)
    image, mask = np.full((514, 2068), -32768), np.ones((514, 2068))
    for left, module in zip((0, 1038), np.split(frames[0], 2, axis=1), strict=True):
        image[:, left : left + 1030], mask[:, left : left + 1030] = split(module), 0
    image[255:257, 1295:1297], mask[255:257, 1295:1297] = -32768, 256
    same(out["data"][0], np.rot90(image, turns))
    same(out["pixel_mask"], np.rot90(mask, turns))


@pytest.mark.parametrize("name", ["o.h5", "o.npy"])
def test_many_modules_go_in_several_jobs(daemon, tmp_path, name):
    frames = np.random.default_rng(3).integers(0, 0x4000, (5, 1536, 1024), np.uint16)
    np.save(tmp_path / "raw.npy", frames)
    np.save(tmp_path / "pedestal.npy", np.broadcast_to(frames[0], (3, 1536, 1024)))
    line = [tmp_path / "raw.npy", "--pedestal", tmp_path / "pedestal.npy", "--dtype", "i16"]
    gpuctl("jungfrau", "convert", *line, "-o", tmp_path / name, "--socket", daemon)
    out = read_h5(tmp_path / name)["data"] if name == "o.h5" else np.load(tmp_path / name)
    assert np.array_equal(out, (frames - frames[0]).view("i2"))


def test_origins_place_raw_modules(daemon, pair, tmp_path):
    frames, master, _ = pair
    (tmp_path / "origins.txt").write_text("# row, column\r\n700, 10\r\n100 15  # the upper one\r\n")
    image = convert(daemon, master, "--raw", "--origins", tmp_path / "origins.txt")[0]
    assert (image.shape, image.dtype) == ((1114, 1035), np.uint16)
    same(image[600:856, :256], frames[0, :256, :256])
    same(image[258:514, -256:], frames[0, 256:, -256:])
    assert np.count_nonzero(image) == frames.size

    for text, said in (
        ("0 0\n", "have 2 modules"),
        ("0 0\n1.5 3\n", "line 2"),
        ("0 0\n59000 59000", "is over"),
    ):
        (tmp_path / "origins.txt").write_text(text)
        line = [master, "--raw", "--origins", tmp_path / "origins.txt", "-o", tmp_path / "o.h5"]
        assert said in gpuctl("jungfrau", "convert", *line, status=1).stderr


def test_a_fixed_stage_has_its_own_saturated_word(daemon, tmp_path):
    np.save(tmp_path / "raw.npy", np.array([[0x4000 + 900, 0x4000, 900]], "u2"))
    np.save(tmp_path / "pedestal.npy", np.repeat([10.0, 1000, 30], 3).reshape(3, 1, 3))
    line = [tmp_path / "raw.npy", "--pedestal", tmp_path / "pedestal.npy", "--fixed-gain", "g1"]
    same(convert(daemon, *line), [[-100, np.inf, -100]])


@pytest.mark.parametrize("threads", [1, 7])
def test_threads_keep_the_order(daemon, sim, threads):
    out = convert_h5(daemon, *sim.arguments(*[sim.folder / "raw.npy"] * 8, threads=threads))
    assert np.array_equal(out["data"], np.tile(sim.photons, (8, 1, 1)))
    same(out["frame_number"], range(1, 8 * 137 + 1))


def test_an_installed_bitshuffle_plugin_changes_nothing(sim, tmp_path):
    plugins = {**ENVIRONMENT, "HDF5_PLUGIN_PATH": str(tmp_path)}
    (tmp_path / "libh5bshuf.so").symlink_to(Path(hdf5plugin.PLUGIN_PATH) / "libh5bshuf.so")
    gpuctl("jungfrau", "convert", sim.folder / "raw.npy", "--raw", "-o", tmp_path / "o.h5", env=plugins)
    same(read_h5(tmp_path / "o.h5")["data"], sim.raw)


@pytest.mark.parametrize("limit", [100, 100_000, 1_000_000])
def test_a_failed_hdf5_write_is_an_error(sim, tmp_path, limit):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    line = ["jungfrau", "convert", sim.folder / "raw.npy", "--raw", "-o", tmp_path / "o.h5"]
    assert gpuctl(*line, status=1, preexec_fn=restrict).stderr.endswith(
        "o.h5: cannot be written: File too large\n"
    )
    assert os.listdir(tmp_path) == []


def test_wrong_hdf5_constants(sim, tmp_path):
    def said(role, **datasets):
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file.update(datasets)
        if not datasets:
            os.truncate(tmp_path / "x.h5", 200)
        line = ["jungfrau", "convert", *sim.arguments(**{role: tmp_path / "x.h5"}), "-o", tmp_path / "o.h5"]
        (message,) = gpuctl(*line, status=1).stderr.splitlines()
        return message

    assert "truncated" in said("gain")
    assert "has no dataset gains" in said("gain", other=1)
    assert "not an array of numbers" in said("gain", gains="text")
    assert "wrong shape for the pedestal" in said("pedestal", gains=sim.gain[:, 1:])
    assert "is a pedestal file" in said("gain", gains=sim.pedestal, gainsRMS=sim.pedestal)
    assert "is a pedestal file" in said("gain", gains=sim.pedestal)
    assert "is a gain file" in said("pedestal", gains=sim.gain)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("convert r -o o.h5", "either --darks FILE or --pedestal"),
        ("convert r --darks d --pedestal p -o o.h5", "either --darks FILE or --pedestal"),
        ("convert r --raw --darks d -o o.h5", "--raw takes no darks"),
        ("convert r --raw --sum 2 -o o.h5", "not converted, summed or tracked"),
        ("convert r --darks d --stage-map --sum 2 -o o.h5", "is of single frames"),
        ("convert r --darks d --sparse -o o.h5", "needs the photon energy"),
        ("convert r --darks d --statistics -o o.npy", "must end in .h5 for"),
        ("convert r --darks d --sigmas 3 -o o.h5", "only for tracking"),
        ("convert r --darks d --roi 5,4,0,1 -o o.h5", "--roi must be"),
        ("convert r --darks d --stages g3:1 -o o.h5", "--stages must be"),
        ("clusters r --darks d --size 4 -o o.clust", "3|5|7|9|11"),
        ("clusters r --darks d -o o.h5", "must end in .clust or .png"),
        ("calibrate d -o o.npy", "must end in .h5"),
    ],
)
def test_wrong_usage(tmp_path, line, said):
    assert said in gpuctl("jungfrau", *line.split(), status=2, cwd=tmp_path).stderr


def test_the_tutorial(daemon, tmp_path):
    """Its commands, on fewer frames."""
    script = "".join(blocks("jungfrau-tutorial.md", "sh")).replace("--frames 1000", "--frames 20")
    path = {**ENVIRONMENT, "PATH": f"{BIN}:{os.environ['PATH']}", "GPUJOB_SOCKET": daemon}
    subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, env=path, check=True)
    same(read_h5(tmp_path / "pedestal.h5")["pixel_mask"] != 0, np.load(tmp_path / "run/mask.npy"))
    truth = np.load(tmp_path / "run/photons.npy")
    found = [truth[n - 1, c["y"], c["x"]] > 0 for n, c in read_clusters(tmp_path / "run.clust").items()]
    assert np.concatenate(found).sum() > 0.85 * truth.clip(0).sum()

    pytest.importorskip("aare")
    code = "".join(blocks("jungfrau-tutorial.md", "python"))
    energy = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()[-2]
    assert abs(float(energy) - 12.4) < 0.2
