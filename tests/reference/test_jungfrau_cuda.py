"""The CUDA back end, under the simulator, gives the CPU back end's bits on the reference data."""

import os

import pytest
from programs import running_daemon

CUDASIM = os.environ.get("GPUJOB_CUDASIM")


@pytest.mark.skipif(not CUDASIM, reason="this build has no CUDA, or the simulator was not found")
@pytest.mark.parametrize("seed", ["0", "1", "2"])
def test_cuda_gives_the_same_bits(check_same_bits, capfd, seed):
    with running_daemon(
        "--backend", "cuda", "--pool", "none", launcher=[CUDASIM, "--seed", seed, "--"]
    ) as daemon:
        check_same_bits(daemon)
    assert "cudasim[" not in capfd.readouterr().err
