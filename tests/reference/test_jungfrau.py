"""`gpuctl jungfrau convert` against jungfrau_utils, aare and real diffraction frames."""

import json
from pathlib import Path

import numpy as np
import pytest
from programs import gpuctl, running_daemon

same = np.testing.assert_array_equal


@pytest.fixture
def golden(data):
    return lambda name: np.load(data / f"golden/convert/{name}.npy")


def real(data, name, dtype):
    return np.fromfile(data / f"real/diffraction/mod5_{name}.bin", dtype).reshape(512, 1024)


@pytest.mark.parametrize("name", ["ju_energy", "ju_photons", "ju_hg0_energy"])
def test_jungfrau_utils_exactly(results, golden, name):
    assert results[name].dtype == golden(name).dtype
    same(results[name], golden(name))


def test_aare_within_rounding(results, golden):
    compared = golden("raw") >> 14 != 2
    assert (~compared).sum() == 3
    np.testing.assert_allclose(results["aare_energy"][compared], golden("aare_energy")[compared], rtol=2e-7)


def test_marks_replace_only_the_special_words(results, golden):
    raw = golden("raw")
    unusable = (golden("bad") != 0) | (raw >> 14 == 2) | (raw == 0xFFFF) | (raw == 0x4000)
    special = [unusable, raw == 0xC000]
    assert special[1].sum() == 102
    same(results["marked_energy"], np.select(special, [np.nan, np.inf], golden("ju_energy")))
    for name, limits in (("marked_i16", np.iinfo("i2")), ("marked_i32", np.iinfo("i4"))):
        clamped = golden("ju_photons").clip(limits.min + 1, limits.max - 1)
        same(results[name], np.select(special, [limits.min, limits.max], clamped))


def test_the_real_frame_that_was_converted_elsewhere(results, data):
    saturated = real(data, "raw0", "u2") == 0xC000
    ours, theirs = results["real_unrounded"][0], real(data, "conv0", "f4")
    same(np.isposinf(ours), saturated)
    np.testing.assert_allclose(ours[~saturated], theirs[~saturated], rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("frame", "saturated", "total", "maximum", "at_least_1", "at_least_20"),
    [
        (0, 3, 821_116, 107375.84, 341_281, 456),
        (1, 3, 833_350, 105511.375, 340_909, 503),
        (2, 4, 798_602, 92737.77, 339_092, 500),
        (3, 3, 779_672, 87369.35, 339_981, 514),
    ],
)
def test_the_real_frames_figures(results, frame, saturated, total, maximum, at_least_1, at_least_20):
    photons, energy = results["real_photons"][frame], results["real_energy"][frame]
    assert (photons == 32767).sum() == saturated
    assert photons[photons != 32767].sum() == total
    assert energy[np.isfinite(energy)].max() == np.float32(maximum)
    assert ((photons >= 1).sum(), (photons >= 20).sum()) == (at_least_1, at_least_20)


def test_the_real_frames_sum(results):
    total = np.rint(sum(results["real_unrounded"]))
    assert np.isposinf(total).sum() == 6
    assert total[~np.isposinf(total)].astype("i8").sum() == 3_209_852


@pytest.mark.parametrize(
    ("pixel", "kev", "unrounded", "photons"),
    [
        ((100, 100), 29.060745, 2.3436084, 2),
        ((210, 663), 3741.0593, 301.6983, 302),
        ((218, 67), 9160.999, 738.7902, 739),
        ((68, 82), np.inf, np.inf, 32767),
    ],
)
def test_worked_words(results, pixel, kev, unrounded, photons):
    ours = [results[name][0][pixel] for name in ("real_energy", "real_unrounded", "real_photons")]
    assert ours == [np.float32(kev), np.float32(unrounded), photons]


@pytest.mark.parametrize(("isa", "flag"), [("baseline", None), ("avx2", "avx2"), ("avx512", "avx512bw")])
def test_every_instruction_set_gives_the_same_bits(check_same_bits, isa, flag):
    if flag and flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {isa}")
    with running_daemon("--backend", "cpu", "--isa", isa, "--threads", "3", "--pool", "none") as daemon:
        assert (
            isa in json.loads(gpuctl("devices", "--json", "--socket", daemon).stdout)["devices"][0]["detail"]
        )
        check_same_bits(daemon)
