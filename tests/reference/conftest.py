"""The conversions of the reference data, which every back end must give alike."""

import gzip

import numpy as np
import pytest
from programs import convert, reference_data


@pytest.fixture(scope="session")
def data():
    return reference_data("jungfrau")


@pytest.fixture(scope="session")
def cases(data, tmp_path_factory):
    """Each conversion's arguments, by name."""
    golden, real = data / "golden/convert", data / "real/diffraction"
    scratch = tmp_path_factory.mktemp("constants")
    (scratch / "gain.bin").write_bytes(gzip.decompress((real / "gain_recovered.bin.gz").read_bytes()))
    pedestal = np.load(golden / "pedestal.npy")
    np.save(scratch / "hg0.npy", [*pedestal, np.load(golden / "hg0_pedestal.npy")])

    gain, mask = ["--gain", golden / "gain.npy"], ["--mask", golden / "bad.npy"]
    plain, photons = ["--special", "plain"], ["--photon-energy", 12.4]
    synthetic = [golden / "raw.npy", "--pedestal", golden / "pedestal.npy", *gain]
    hg0 = [golden / "hg0_raw.npy", "--pedestal", scratch / "hg0.npy", *gain, "--hg0"]
    diffraction = [real / f"mod5_raw{frame}.bin" for frame in range(4)]
    diffraction += ["--pedestal", *(real / f"mod5_pedeG{stage}.bin" for stage in range(3))]
    diffraction += ["--gain", scratch / "gain.bin"]
    return {
        "ju_energy": [*synthetic, *mask, *plain],
        "ju_photons": [*synthetic, *mask, *plain, *photons, "--dtype", "i32"],
        "ju_hg0_energy": [*hg0, *mask, *plain],
        "aare_energy": [*synthetic, *plain],
        "marked_energy": [*synthetic, *mask],
        "marked_i16": [*synthetic, *mask, *photons],
        "marked_i32": [*synthetic, *mask, *photons, "--dtype", "i32"],
        "real_energy": diffraction,
        "real_unrounded": [*diffraction, *photons, "--dtype", "f32"],
        "real_photons": [*diffraction, *photons],
    }


@pytest.fixture(scope="session")
def results(cases, daemon):
    """From the CPU back end with its default instruction set."""
    return {name: convert(daemon, *arguments) for name, arguments in cases.items()}


@pytest.fixture
def check_same_bits(cases, results):
    def bits(array):
        """NaN payloads may differ."""
        if array.dtype.kind != "f":
            return array
        return np.where(np.isnan(array), np.float32("nan"), array).view("u4")

    def check(other_daemon):
        for name, arguments in cases.items():
            np.testing.assert_array_equal(bits(convert(other_daemon, *arguments)), bits(results[name]), name)

    return check
