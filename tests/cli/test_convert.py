"""Simulated frames give back their true photon counts, however they and their constants are stored."""

import os
import re
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from programs import ENVIRONMENT, Simulation, command, convert, gpuctl

same = np.testing.assert_array_equal


def save(path, array):
    if path.suffix == ".bin":
        array.tofile(path)
    elif path.suffix == ".dat":
        np.hstack([np.full((len(array), 8), 0x8B1F, np.uint16), array.reshape(len(array), -1)]).tofile(path)
    else:
        np.save(path, array)
    return path


def test_the_simulated_detector_is_realistic(sim):
    assert set(np.unique(sim.raw >> 14)) == {0, 1, 3}
    assert 0.0007 < np.mean(sim.raw >> 14 != 0) < 0.0013
    assert 0 < sim.mask.sum() < 50
    same(sim.photons == 32767, (sim.raw == 0xC000) & (sim.mask == 0))
    assert (sim.photons == 32767).any()
    assert 10 < (sim.raw - sim.pedestal[0])[sim.photons == 0].std() < 30


def test_the_seed_decides_the_frames(tmp_path):
    a, b, c = (
        Simulation(tmp_path / n, "--shape", "8,8", "--seed", s) for n, s in zip("abc", "112", strict=True)
    )
    same(a.raw, b.raw)
    assert (a.raw != c.raw).mean() > 0.9
    assert (a.raw[0] != a.raw[1]).mean() > 0.9


@pytest.mark.parametrize("energy", [1, 5.9, 80])
def test_the_printed_command_gives_the_truth(daemon, tmp_path, energy):
    folder = tmp_path / "new" / "it's a\n$run\\"
    run = Simulation(folder, "--frames", 3, "--photon-energy", energy, "--socket", daemon)
    printed = subprocess.check_output(["bash", "-c", run.advice.splitlines()[-1]], text=True, env=ENVIRONMENT)
    assert re.search(r"i16\[3,512,1024\] photons, 3 frames in .*, \d+ frames/s\n", printed)
    same(np.load(folder / "converted.npy"), run.photons)


@pytest.mark.parametrize("name", ["raw.npy", "raw.dat", "raw.bin"])
def test_every_input_format(daemon, sim, tmp_path, name):
    out = convert(daemon, *sim.arguments(save(tmp_path / name, sim.raw), shape="101,203"))
    assert out.dtype == np.int16
    same(out, sim.photons)


def test_several_inputs_are_read_in_order(daemon, sim, tmp_path):
    parts = {"c.npy": sim.raw[0], "b.dat": sim.raw[1:40], "a.bin": sim.raw[40:41], "d.npy": sim.raw[41:]}
    same(convert(daemon, *sim.arguments(*(save(tmp_path / n, p) for n, p in parts.items()))), sim.photons)


@pytest.mark.parametrize(
    ("name", "shape", "option"),
    [
        ("raw.npy", (101, 203), None),
        ("raw.npy", (1, 101, 203), None),
        ("raw.npy", (2, 3, 101, 203), None),
        ("raw.npy", (4, 101 * 203), "101x203"),
        ("raw.bin", (101, 203), "101x203"),
    ],
)
def test_the_output_has_the_shape_of_the_input(daemon, sim, tmp_path, name, shape, option):
    raw, truth = (array.ravel()[: np.prod(shape)].reshape(shape) for array in (sim.raw, sim.photons))
    out = convert(daemon, *sim.arguments(save(tmp_path / name, raw), shape=option))
    assert out.shape == shape
    same(out, truth)


@pytest.mark.parametrize(
    ("version", "byte_order", "order"), [(1, ">", "C"), (1, "<", "F"), (2, ">", "F"), (3, "<", "C")]
)
def test_npy_variants(daemon, sim, tmp_path, version, byte_order, order):
    paths = {name: tmp_path / f"{name}.npy" for name in ("raw", "pedestal", "gain", "mask")}
    for name, path in paths.items():
        array = getattr(sim, name)
        with path.open("wb") as file:
            stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
            np.lib.format.write_array(file, stored, (version, 0))
    same(convert(daemon, *sim.arguments(paths.pop("raw"), **paths)), sim.photons)


def test_ways_to_name_three_pedestals(daemon, sim, tmp_path):
    g0 = save(tmp_path / "g0.bin", sim.pedestal[0])
    g1 = save(tmp_path / "g1.bin", sim.pedestal[1].astype("f8"))
    g2 = save(tmp_path / "g2.npy", sim.pedestal[2])
    for words in ([g0, g1, g2], [f"{g0},{g1},{g2}"], [g0, "--pedestal", g1, f"--pedestal={g2}"]):
        same(convert(daemon, *sim.arguments(pedestal=words)), sim.photons)
    raw, *options = sim.arguments(pedestal=None)
    same(convert(daemon, "--pedestal", g0, g1, g2, raw, *options), sim.photons)
    same(convert(daemon, "--pedestal", save(tmp_path / "a,b.npy", sim.pedestal), raw, *options), sim.photons)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("maps", [3, 4, 6])
def test_bin_constants_of_any_type_and_count(daemon, sim, tmp_path, dtype, maps):
    gain, pedestal = (
        save(tmp_path / f"{name}.bin", np.concatenate([array, 2 * array])[:maps].astype(dtype))
        for name, array in (("gain", sim.gain), ("pedestal", sim.pedestal))
    )
    same(convert(daemon, *sim.arguments(gain=gain, pedestal=pedestal)), sim.photons)


@pytest.mark.parametrize("extra", [1, 3])
def test_hg0_takes_the_maps_after_the_third(daemon, sim, tmp_path, extra):
    gain = np.concatenate([sim.gain, sim.gain[:extra]])
    gain[:extra] *= 0.4
    same(convert(daemon, *sim.arguments(gain=save(tmp_path / "gain.npy", gain)), "--hg0"), sim.photons)


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        ("m.npy", "?", 1),
        ("m.npy", "i1", -1),
        ("m.npy", ">u2", 256),
        ("m.npy", "i8", 1 << 40),
        ("m.bin", "u4", 8192),
    ],
)
def test_masks_of_any_integer_type(daemon, sim, tmp_path, name, dtype, value):
    mask = save(tmp_path / name, np.where(sim.mask, value, 0).astype(dtype))
    same(convert(daemon, *sim.arguments(mask=mask)), sim.photons)


def test_output_types_and_special_words(daemon, sim):
    masked, saturated = sim.photons == -32768, sim.photons == 32767
    ordinary = ~masked & ~saturated

    energy = convert(daemon, *sim.arguments(photon_energy=None))
    assert energy.dtype == np.float32
    same(np.isnan(energy), masked)
    same(np.isposinf(energy), saturated)
    same(np.rint(energy[ordinary] / 12.4), sim.photons[ordinary])

    wide = convert(daemon, *sim.arguments(dtype="i32"))
    assert wide.dtype == np.int32
    same(wide, np.select([masked, saturated], [-(2**31), 2**31 - 1], sim.photons.astype("i8")))

    plain = convert(daemon, *sim.arguments(special="plain"))
    same(plain[ordinary], sim.photons[ordinary])
    assert (plain[masked] == 0).all()
    assert (plain[saturated] < 32767).all()


def test_an_output_is_replaced_only_by_force(daemon, sim, tmp_path):
    out = tmp_path / "out.npy"
    out.write_text("precious")
    line = ["jungfrau", "convert", *sim.arguments(), "-o", out]
    assert "--force" in gpuctl(*line, "--socket", daemon, status=1).stderr
    gpuctl(*line, "--force", status=1)  # there is no daemon
    assert out.read_text() == "precious"
    gpuctl(*line, "--force", "--socket", daemon)
    same(np.load(out), sim.photons)
    assert os.listdir(tmp_path) == ["out.npy"]


def test_a_failed_write_leaves_nothing(daemon, sim, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    line = ["jungfrau", "convert", *sim.arguments(), "-o", tmp_path / "out.npy", "--socket", daemon]
    assert "out.npy: cannot be written" in gpuctl(*line, status=1, preexec_fn=limit).stderr
    assert os.listdir(tmp_path) == []


def test_a_private_daemon_is_started_and_cleared_away(sim, tmp_path, unnamed):
    result = gpuctl("jungfrau", "convert", *sim.arguments(), "-o", tmp_path / "out.npy", env=unnamed)
    assert "a private one was started" in result.stderr
    same(np.load(tmp_path / "out.npy"), sim.photons)
    assert os.listdir(unnamed["TMPDIR"]) == []


def test_a_named_daemon_is_never_replaced_by_a_private_one(sim, tmp_path):
    result = gpuctl("jungfrau", "convert", *sim.arguments(), "-o", tmp_path / "out.npy", status=1)
    assert "absent.sock" in result.stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_output_and_no_daemon(sim, tmp_path, unnamed, number):
    inputs = [sim.folder / "raw.npy"] * 200
    line = command("jungfrau", "convert", *sim.arguments(*inputs), "-o", tmp_path / "out.npy")
    with subprocess.Popen(
        line,
        env=unnamed,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "private" in process.stderr.readline()
        process.send_signal(number)
        assert process.wait(30) == -number
        assert ("interrupted" in process.stderr.read()) == (number == signal.SIGINT)
    assert list(tmp_path.glob("*" if number == signal.SIGINT else "*.npy")) == []

    # A daemon that has stopped has removed its sockets.
    deadline = time.monotonic() + 30
    while any("gpujob.sock" in names for _, _, names in os.walk(unnamed["TMPDIR"])):
        assert time.monotonic() < deadline
        time.sleep(0.02)
