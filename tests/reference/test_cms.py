"""Every expected set of the CMS pixel data, bit for bit, on each instruction set and back end."""

import os
from pathlib import Path

import numpy as np
import pytest
from programs import SHARED, gpuctl, running_daemon

DATA = SHARED / "data/cms"
CUDASIM = os.environ.get("GPUJOB_CUDASIM")
ARRAYS = ["xx", "yy", "adc", "moduleInd", "digi", "rawIdArr"]

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA} (set GPUJOB_SHARED)")


def event_in(folder):
    return ["--words", DATA / folder / "word.npy", "--feds", DATA / folder / "fedId.npy"]


ERRORS = [*event_in("errors"), "--bad-slots", DATA / "errors/bad_slots.npy"]
CASES = [
    ("event", ["--clusters"], "36284 digis, 1699 modules, 9614 clusters, 0 errors"),
    ("event", ["--no-quality"], "36284 digis, 1699 modules, 0 errors"),
    ("errors/quality_on", ERRORS, "37895 digis, 1856 modules, 11065 errors"),
    ("errors/quality_on", [*ERRORS, "--no-errors"], "37895 digis, 1856 modules, 11065 errors"),
    ("errors/quality_off", [*ERRORS, "--no-quality"], "38826 digis, 1856 modules, 11350 errors"),
    ("malformed/expected", event_in("malformed"), "200 digis, 192 modules, 1412 errors"),
    ("malformed/expected", [*event_in("malformed"), "--no-quality"], "200 digis, 192 modules, 1412 errors"),
]


def check_every_set(daemon, scratch):
    for number, (expected, options, counts) in enumerate(CASES):
        out = scratch / str(number)
        assert (
            counts in gpuctl("cms", "digi", DATA / "dump.bin", *options, "-o", out, "--socket", daemon).stdout
        )
        for name in [*ARRAYS, "err", *(["cluster"] if "--clusters" in options else [])]:
            want, got = np.load(DATA / expected / f"{name}.npy"), np.load(out / f"{name}.npy")
            assert got.dtype == want.dtype
            np.testing.assert_array_equal(
                got, want[:0] if name == "err" and "--no-errors" in options else want, f"{expected}: {name}"
            )


@pytest.mark.parametrize(
    ("isa", "flag", "threads"), [("baseline", "", 1), ("avx2", "avx2", 3), ("avx512", "avx512bw", 2)]
)
def test_cpu(isa, flag, threads, tmp_path):
    if flag not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this processor has no {isa}")
    with running_daemon(
        "--backend", "cpu", "--pool", "none", "--isa", isa, "--threads", str(threads)
    ) as daemon:
        check_every_set(daemon, tmp_path)


@pytest.mark.skipif(not CUDASIM, reason="this build has no CUDA, or the simulator was not found")
def test_cuda(tmp_path, capfd):
    with running_daemon(
        "--backend", "cuda", "--pool", "none", launcher=[CUDASIM, "--seed", "1", "--"]
    ) as daemon:
        check_every_set(daemon, tmp_path)
    assert "cudasim[" not in capfd.readouterr().err
