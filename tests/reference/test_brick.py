"""`gpuctl brick` against what bricklib made, on every instruction set and on a simulated GPU."""

import os
from pathlib import Path

import numpy as np
import pytest
from programs import brick, gpuctl, reference_data, running_daemon

STENCILS = ["star7", "cond7", "cube27", "sym7", "star13", "star25", "cube125"]
same = np.testing.assert_array_equal


@pytest.fixture(scope="module")
def data():
    return reference_data("bricks")


@pytest.fixture(scope="module", params=["baseline", "avx2", "avx512", "cuda"])
def device(request, data):
    launcher, options = [], ["--backend", "cpu", "--isa", request.param, "--threads", "3"]
    if request.param == "cuda":
        if not os.environ.get("GPUJOB_CUDASIM"):
            pytest.skip("this build has no CUDA, or the simulator was not found")
        launcher, options = [os.environ["GPUJOB_CUDASIM"], "--seed", "1", "--"], ["--backend", "cuda"]
    flag = {"avx2": "avx2", "avx512": "avx512bw"}.get(request.param)
    if flag and flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {request.param}")
    with running_daemon(*options, "--pool", "none", launcher=launcher) as path:
        yield path


def stencil(daemon, data, name, *options, field=None):
    coeff = ["--coeff", data / "coeff.npy"] if name in STENCILS[:3] else []
    return brick(daemon, "stencil", name, data / "input.npy" if field is None else field, *coeff, *options)


@pytest.mark.parametrize(
    ("name", "options"),
    [("b8x8x8_f1x4x8", ["--fold", "4,8"]), ("b2x4x8_f2x2x2", ["--brick", "2,4,8", "--fold", "2,2,2"])],
)
def test_layouts_exactly(device, data, name, options):
    storage = data / f"storage_{name}.npy"
    same(brick(device, "pack", data / "input.npy", *options), np.load(storage))
    same(brick(device, "unpack", storage, "--shape", "24,32,40", *options), np.load(data / "input.npy"))


def test_two_interleaved_fields(device, data):
    storage, fold = data / "storage_b8x8x8_f1x2x2_two_fields.npy", ["--fold", "1,2,2"]
    second = brick(device, "unpack", storage, "--shape", "24,32,40", "--field", 1, "--ghost", 8, *fold)
    same(second, np.load(data / "out_star7.npy"))
    same(brick(device, "pack", data / "input.npy", np.pad(second, 8), *fold), np.load(storage))


def test_a_stencil_between_the_fields_of_one_storage(device, data, tmp_path):
    expected = np.load(data / "storage_b8x8x8_f1x2x2_two_fields.npy")
    np.save(tmp_path / "storage.npy", expected * [[1], [0]])
    np.save(tmp_path / "coeff.npy", np.load(data / "coeff.npy")[:7])
    words = "size_z=8 size_y=16 size_x=24 ghost_z=8 ghost_y=8 ghost_x=8"
    words += " fold_y=2 fold_x=2 step=1024 offset=512"
    arrays = ["storage=storage.npy", "coeff=coeff.npy", f"adjacency={data}/adjacency.npy"]
    gpuctl("run", "brick.star7_f64", *arrays, *words.split(), "--force", "--socket", device, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "storage.npy"), expected, rtol=0, atol=1e-12)


def test_the_default_adjacency(device, data, tmp_path):
    words = ["adjacency=table.npy", "bricks_z=3", "bricks_y=4", "bricks_x=5"]
    gpuctl("run", "brick.adjacency", *words, "--socket", device, cwd=tmp_path)
    same(np.load(tmp_path / "table.npy").reshape(-1, 27), np.load(data / "adjacency.npy"))


@pytest.mark.parametrize("name", STENCILS)
def test_stencils_in_any_order_and_layout(device, daemon, data, name):
    result = stencil(device, data, name)
    np.testing.assert_allclose(result, np.load(data / f"out_{name}.npy"), rtol=0, atol=1e-12)
    same(result, stencil(daemon, data, name))

    grid = np.random.default_rng(1).permutation(60)
    adjacency = grid[np.load(data / "adjacency.npy")][np.argsort(grid)]
    same(stencil(device, data, name, "--grid", grid, "--adjacency", adjacency, "--fold", "1,2,2"), result)
    grid = np.random.default_rng(2).permutation(240)
    same(stencil(device, data, name, "--grid", grid, "--brick", "4,8,4", "--fold", "2,4,2"), result)


@pytest.mark.parametrize("name", STENCILS)
def test_stencils_in_f32(device, daemon, data, name):
    field = np.load(data / "input.npy").astype("f4")
    result = stencil(device, data, name, "--fold", "4,8", field=field)
    assert result.dtype == field.dtype
    np.testing.assert_allclose(result, np.load(data / f"out_{name}.npy"), rtol=0, atol=3e-6)
    same(result, stencil(daemon, data, name, field=field))
