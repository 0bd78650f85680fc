"""gpujob.jungfrau, against the simulator's truth, NumPy and gpuctl."""

import gzip
import os
import pickle
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpujob
import numpy as np
import pytest
from gpujob import jungfrau
from numpy.testing import assert_allclose, assert_array_equal
from programs import gpuctl


@pytest.fixture
def calibration(sim):
    return jungfrau.Calibration(sim.pedestal, sim.gain, rms=np.full(sim.mask.shape, 10), mask=sim.mask)


@pytest.fixture
def to_photons(gpu, calibration):
    return jungfrau.Converter(gpu, calibration, photon_energy=12.4)


def test_a_run_is_read_in_any_part(sim, monkeypatch):
    monkeypatch.chdir(sim.folder)
    run = jungfrau.open("raw.npy", Path("raw.npy"))
    monkeypatch.chdir("/")
    both = np.concatenate([sim.raw, sim.raw])
    assert (len(run), run.shape) == (274, both.shape)
    assert_array_equal(run[-1], both[-1], strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(run[100:][30:50])), both[130:150], strict=True)
    assert_array_equal(run[5:9].crop((3, 4, 10, 20)), both[5:9, 3:13, 4:24], strict=True)
    assert np.asarray(run[9:2]).shape == (0, 101, 203)
    with pytest.raises(IndexError):
        run[274]
    with pytest.raises(gpujob.Error, match="the frames have 101x203"):
        run.crop((100, 0, 2, 2))
    with pytest.raises(gpujob.Error, match=r"absent\.npy"):
        jungfrau.open("absent.npy")


def test_a_run_that_has_shrunk_is_refused(sim, tmp_path):
    np.save(tmp_path / "raw.npy", sim.raw[:4])
    run = jungfrau.open(tmp_path / "raw.npy")
    np.save(tmp_path / "raw.npy", sim.raw[:3])
    with pytest.raises(gpujob.Error, match="shorter"):
        np.asarray(run)


def test_files_and_arrays_convert_to_the_truth(any_gpu, sim):
    run = jungfrau.open(sim.folder / "raw.npy")[:9]
    files = [sim.folder / f"{name}.npy" for name in ("pedestal", "gain", "mask")]
    convert = jungfrau.Converter(any_gpu, jungfrau.load(run, *files[:2], mask=files[2]), photon_energy=12.4)
    assert_array_equal(convert(run), sim.photons[:9], strict=True)
    for first in (9, 20):  # the second result is written in place
        assert_array_equal(convert(sim.raw[first : first + 11]), sim.photons[first : first + 11], strict=True)


def test_an_array_may_have_any_leading_axes_and_any_layout(to_photons, sim):
    s = np.s_
    for key in (s[7], s[::-3], s[:0], s[None, :6]):
        assert_array_equal(to_photons(sim.raw[key]), sim.photons[key], strict=True)
    for stored in (np.asfortranarray(sim.raw), sim.raw.astype(">u2")):
        assert_array_equal(to_photons(stored), sim.photons)


@pytest.mark.parametrize(
    ("modules", "options"),
    [
        (1, {}),
        (1, {"sum": 2}),
        (1, {"geometry": True}),
        (1, {"geometry": True, "turns": 1}),
        (2, {}),
        (2, {"geometry": True}),
    ],
)
def test_regions_give_what_ordinary_arrays_do(gpu, detector, modules, options):
    words = detector.raw[:6, : 512 * modules, :1024]
    convert = jungfrau.Converter(gpu, jungfrau.Calibration(np.ones((3, *words.shape[1:]))), **options)
    expected = convert(words)
    raw, out = (
        gpu.region((7, *words.shape[1:]), np.uint16)[1:],
        gpu.region((7, *expected.shape[1:]), np.float32),
    )
    raw[:], out[:] = words, -1
    convert(raw, out[1 : 1 + len(expected)])
    assert_array_equal(out[1 : 1 + len(expected)], expected)
    assert (out[0] == -1).all()


def test_the_kernels_read_and_write_regions_in_place(gpu, to_photons, sim, paused, eventually):
    raw, out = gpu.region(sim.raw[:3].shape, np.uint16), gpu.region(sim.raw[:3].shape, np.int16)
    to_photons(raw, out)
    with ThreadPoolExecutor(1) as pool, paused():
        call = pool.submit(to_photons, raw, out)
        eventually(lambda: any(each["queue_depth"] for each in gpujob.status(gpu.socket)["clients"]))
        raw[:] = sim.raw[:3]  # a copy would have been made by now
    assert call.result() is out
    assert_array_equal(out, sim.photons[:3])


def test_a_results_memory_is_used_again_only_once_nothing_shows_it(gpu, to_photons, sim):
    addresses = [to_photons(frame).ctypes.data for frame in sim.raw[:9]]
    assert len(set(addresses[1:])) == 1
    kept = [to_photons(frame)[1:].T for frame in sim.raw[:20]]
    assert_array_equal(kept, sim.photons[:20, 1:].transpose(0, 2, 1))
    assert sum(gpu._client.holds(each) for each in kept) == 3

    del kept
    inherited, (wait, go) = to_photons(sim.raw[0]), os.pipe()
    assert gpu._client.holds(inherited)
    if not (child := os.fork()):
        os._exit(not (os.read(wait, 1) and np.array_equal(inherited, sim.photons[0])))
    del inherited
    assert_array_equal([to_photons(frame) for frame in sim.raw[1:6]], sim.photons[1:6])
    os.write(go, b"!")
    assert os.waitpid(child, 0)[1] == 0


def test_large_frames_of_an_odd_size_convert_in_calls_of_any_length(gpu):
    frames = np.random.default_rng(1).integers(0, 1 << 14, (19, 181, 183), np.uint16)
    convert = jungfrau.Converter(gpu, jungfrau.Calibration(np.full((3, 181, 183), 7.0)), plain=True)
    for count in (1, 2, 19, 19):
        assert np.array_equal(convert(frames[-count:]), frames[-count:] - 7.0)


def test_threads_may_share_a_converter(to_photons, sim):
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(to_photons, sim.raw[:40])), sim.photons[:40])


def test_modules_on_several_devices_reach_a_region_too(any_gpu, detector):
    words, window = detector.raw[:3, 508:516, :16], (508, 0, 8, 16)
    out = any_gpu.region(words.shape, np.float32)
    convert = jungfrau.Converter(any_gpu, jungfrau.Calibration(np.ones((3, 8, 16))))
    assert_array_equal(convert(jungfrau.open(detector.folder / "raw.npy")[:3].crop(window), out), words - 1)


def test_sums_statistics_and_lists_agree_with_numpy(gpu, calibration, sim):
    energies = jungfrau.Converter(gpu, calibration, plain=True)(sim.raw)
    add = jungfrau.Converter(gpu, calibration, plain=True, sum=100, statistics=True)
    with pytest.warns(jungfrau.DataWarning, match="only 37 of 100"):
        assert_allclose(add(sim.raw), np.add.reduceat(energies, [0, 100]), rtol=1e-4, atol=0.01)
    in_g1 = ((sim.raw >> 14 == 1) & (sim.mask == 0)).sum(axis=(1, 2))
    results = add.report.results
    assert results[["number", "frames", "g1"]].tolist() == [
        (1, 100, in_g1[:100].sum()),
        (101, 37, in_g1[100:].sum()),
    ]

    lit = jungfrau.Sparsifier(gpu, calibration, photon_energy=12.4, threshold=3)(sim.raw)
    lit = lit[lit["photons"] < 32767]
    flat = sim.photons.reshape(len(sim.raw), -1)
    frames, pixels = np.nonzero((flat >= 3) & (flat < 32767))
    assert lit.tolist() == list(zip(frames, pixels, flat[frames, pixels], strict=True)) != []


def test_tracking_goes_on_from_call_to_call(gpu, calibration, sim):
    track = jungfrau.Converter(gpu, calibration, track=True, window=10)
    whole, drift = track(sim.raw), track.drift()
    assert drift.any()
    track.reset()
    assert not track.drift().any()
    assert_array_equal(np.concatenate([track(sim.raw[:50]), track(sim.raw[50:])]), whole)
    assert_array_equal(track.drift(), drift)


def test_darks_to_clusters_is_what_gpuctl_gives(gpu, detector, tmp_path):
    window, roi = (500, 1000, 40, 60), ["--roi", "1000,1059,500,539"]
    darks, raw, gain = (detector.folder / f"{name}.npy" for name in ("darks", "raw", "gain"))
    run = jungfrau.open(raw).crop(window)
    mask = np.eye(40, 60, dtype=bool)
    calibration = jungfrau.calibrate(gpu, darks, gain, run=run, mask=mask)
    g0 = detector.darks[:4, 500:540, 1000:1060]
    assert calibration.darks == (4, 2, 2)
    assert_array_equal(calibration.pedestal[0], g0.mean(axis=0))
    assert_allclose(calibration.rms[0], g0.std(axis=0), atol=1e-6)
    assert_array_equal(calibration.mask & 1, mask)

    calibration.save(tmp_path / "pedestal.h5")
    with pytest.raises(gpujob.Error, match="exists"):
        calibration.save(tmp_path / "pedestal.h5")
    constants = ["--pedestal", tmp_path / "pedestal.h5", "--gain", gain, "--socket", gpu.socket]
    gpuctl("jungfrau", "clusters", raw, *roi, *constants, "--size", 5, "-o", tmp_path / "gpuctl.clust")
    find = jungfrau.ClusterFinder(gpu, jungfrau.load(run, tmp_path / "pedestal.h5", gain), size=5)
    assert find.write(run, tmp_path / "python.clust").frames == 12
    written = (tmp_path / "python.clust").read_bytes()
    assert written == (tmp_path / "gpuctl.clust").read_bytes()

    clusters = jungfrau.ClusterFinder(gpu, calibration, size=5)(run)
    assert clusters["data"].shape[1:] == (5, 5) and len(clusters) > 0
    expected = b""
    for frame in range(12):
        own = clusters[clusters["frame"] == frame]
        expected += np.int32([frame + 1, len(own)]).tobytes() + b"".join(each.tobytes()[8:] for each in own)
    assert written == expected


def test_geometry_places_the_modules(gpu, detector):
    words = detector.raw[:1, :, :1024]
    calibration = jungfrau.Calibration(np.ones((3, 1024, 1024)))
    place = jungfrau.Converter(
        gpu, calibration, geometry=True, origins=[(600, 0), (0, 10)], dtype="i4", turns=2
    )
    image = np.rot90(place(words)[0], 2)
    assert image.shape == (1114, 1040)
    assert_array_equal(image[600:700, :100] + 1, words[0, :100, :100])
    assert_array_equal(image[:100, 10:110] + 1, words[0, 512:612, :100])


def test_lost_packets_are_masked_and_reported(gpu, tmp_path):
    folder = Path(os.environ["GPUJOB_SHARED"], "data/jungfrau/receiver/lost_packets")
    if not folder.exists():
        pytest.skip("there is no reference data (set GPUJOB_SHARED)")
    for packed in folder.glob("*.gz"):
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    master = shutil.copy(next(folder.glob("*master*.json")), tmp_path)
    convert = jungfrau.Converter(gpu, jungfrau.Calibration(np.ones((3, 512, 1024))))
    with pytest.warns(jungfrau.DataWarning, match="2 of 5 frames lost 131 packets"):
        assert np.isnan(convert(master)).sum() == 536576
    assert convert.report.results["number"].tolist() == [101, 102, 103, 104, 105]


def test_a_file_is_written_whole_and_never_over_another(to_photons, sim, tmp_path):
    to_photons.write(sim.raw, tmp_path / "out.npy")
    with pytest.raises(gpujob.Error, match="exists"):
        to_photons.write(sim.raw[:1], tmp_path / "out.npy")
    with pytest.raises(gpujob.Error, match="input"):
        to_photons.write(sim.folder / "raw.npy", sim.folder / "raw.npy", replace=True)
    with pytest.raises(gpujob.Error, match=r"out\.txt"):
        to_photons.write(sim.raw, tmp_path / "out.txt")
    assert os.listdir(tmp_path) == ["out.npy"]
    assert_array_equal(np.load(tmp_path / "out.npy"), sim.photons)


def test_mistakes_are_named(gpu, calibration, to_photons, sim):
    raw, make = sim.raw[:2], jungfrau.Converter
    spoilt = calibration[:, :]
    spoilt.gain = sim.gain[:, 1:]
    for mistake, error, message in [
        (lambda: to_photons(raw.astype(np.int32)), TypeError, "uint16, not int32"),
        (lambda: to_photons(raw[0, 0]), ValueError, "rows, columns"),
        (lambda: to_photons(raw.transpose(0, 2, 1)), ValueError, r"\(203, 101\), but the constants"),
        (
            lambda: to_photons(raw, np.empty(raw.shape, np.float32)),
            ValueError,
            "out: must be an array of int16",
        ),
        (lambda: to_photons(raw, np.empty(raw.shape, np.int16, "F")), ValueError, "contiguous"),
        (lambda: to_photons(raw, raw.view(np.int16)), ValueError, "apart"),
        (lambda: make(gpu, calibration, energy=1), TypeError, "no option 'energy'"),
        (lambda: make(gpu, calibration, sum=-1), ValueError, "sum: must be from 1"),
        (lambda: make(gpu, calibration, dtype=float), ValueError, "dtype: must be one of float32"),
        (lambda: make(gpu, calibration, geometry=True), gpujob.Error, "whole modules"),
        (lambda: make(gpu, calibration, geometry=True, origins=[(0, 0)] * 999), ValueError, "at most"),
        (lambda: make(gpu, calibration, device=9)(raw), gpujob.Error, "device"),
        (lambda: make(gpu, spoilt), ValueError, "gain: must have the shape"),
        (lambda: make(gpu, jungfrau.Calibration(sim.pedestal), track=True)(raw), gpujob.Error, "rms"),
        (lambda: jungfrau.ClusterFinder(gpu, calibration, size=4), gpujob.Error, "3, 5, 7"),
        (lambda: jungfrau.Calibration("pedestal.h5"), TypeError, "load"),
        (lambda: jungfrau.calibrate(gpu, raw, stages=[0]), gpujob.Error, "stages were given for 1"),
        (lambda: jungfrau.calibrate(gpu, raw[:0]), gpujob.Error, "no dark frames"),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    gpu.close()
    with pytest.raises(gpujob.Disconnected):
        to_photons(raw)


@pytest.mark.parametrize("stuck", [False, True])
def test_ctrl_c_stops_a_run_and_a_second_one_gives_up_on_the_daemon(
    gpu, to_photons, sim, paused, eventually, stuck
):
    worker, run = gpu.devices()[0]["worker_pid"], jungfrau.open(*[sim.folder / "raw.npy"] * 9)
    out, handled = to_photons(run), threading.Event()
    out[-1] = 77

    def interrupt(*_):
        with pytest.raises(RuntimeError, match="middle of a run"):
            to_photons.reset()
        handled.set()
        raise KeyboardInterrupt

    def press():
        eventually(lambda: any(each["queue_depth"] for each in gpujob.status(gpu.socket)["clients"]))
        os.kill(os.getpid(), signal.SIGINT)
        handled.wait(30)
        eventually(lambda: sys._current_frames()[threading.main_thread().ident].f_code.co_name == "_collect")
        os.kill(*((os.getpid(), signal.SIGINT) if stuck else (worker, signal.SIGCONT)))

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        with paused(), ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            pool.submit(press)
            to_photons(run, out)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (out[-1] == 77).all()
    if stuck:
        with pytest.raises(gpujob.Disconnected):
            to_photons(sim.raw)
    else:
        assert_array_equal(to_photons(sim.raw), sim.photons)


def test_the_examples_of_the_manual_run(run_examples):
    run_examples("python.md")
