"""`gpuctl brick` against numpy, on both back ends, and its answers to mistakes."""

import itertools

import numpy as np
import pytest
from programs import brick, gpuctl

close = np.testing.assert_allclose
COEFF = np.random.default_rng(0).uniform(-0.1, 0.1, (3, 3, 3))


def random_field(*shape):
    return np.random.default_rng(1).uniform(-1, 1, shape)


def periodic_cube27(field):
    steps = itertools.product((-1, 0, 1), repeat=3)
    return sum(
        c * np.roll(field, np.negative(step), (0, 1, 2)) for c, step in zip(COEFF.flat, steps, strict=True)
    )


def periodic_adjacency(grid):
    steps = itertools.product((-1, 0, 1), repeat=3)
    table = np.stack([np.roll(grid, np.negative(step), (0, 1, 2)).ravel() for step in steps], axis=1)
    return table[np.argsort(grid.ravel())].astype("u4")


@pytest.mark.parametrize(("shape", "fold"), [((1, 1, 1), "1"), ((3, 9, 20), "3,3,5"), ((16, 16, 16), "2,4")])
def test_a_periodic_table_needs_no_ghosts(any_daemon, shape, fold):
    grid = np.random.default_rng(2).permutation(12).reshape(2, 2, 3)
    field = random_field(*np.multiply(shape, grid.shape))
    options = ["--brick", ",".join(map(str, shape)), "--fold", fold, "--ghost", 0, "--coeff", COEFF]
    tables = ["--grid", grid, "--adjacency", periodic_adjacency(grid)]
    close(
        brick(any_daemon, "stencil", "cube27", field, *options, *tables), periodic_cube27(field), atol=1e-14
    )


@pytest.mark.parametrize("name", ["cond7", "star13", "star25", "cube125"])
def test_bricks_of_several_tiles_give_the_same_bits(any_daemon, daemon, name):
    field, options = random_field(36, 36, 36), ["--ghost", 12, "--coeff", COEFF]
    expected = brick(daemon, "stencil", name, field, "--brick", 4, *options)
    np.testing.assert_array_equal(
        brick(any_daemon, "stencil", name, field, "--brick", 12, *options), expected
    )


@pytest.mark.parametrize("steps", [2, 11])
def test_steps_hold_the_ghosts_fixed(any_daemon, steps):
    field = random_field(24, 24, 32)
    result = brick(any_daemon, "stencil", "cube27", field, "--coeff", COEFF, "--steps", steps)
    for _ in range(steps):
        field[8:-8, 8:-8, 8:-8] = periodic_cube27(field)[8:-8, 8:-8, 8:-8]
    close(result, field[8:-8, 8:-8, 8:-8], atol=1e-14)


def test_the_order_of_a_file_does_not_matter(daemon):
    field = random_field(8, 16, 24)
    other = np.asfortranarray(field.astype(">f8"))
    np.testing.assert_array_equal(brick(daemon, "pack", other), brick(daemon, "pack", field))


def test_a_kernel_skips_the_bricks_with_a_garbage_table(any_daemon, tmp_path):
    table = periodic_adjacency(np.arange(8).reshape(2, 2, 2))
    table[1, 12], table[2, 4], table[7] = 8, 2**32 - 1, 2**31
    for name, array in {"table": table, "in": np.ones((8, 512)), "out": np.zeros((8, 512))}.items():
        np.save(tmp_path / f"{name}.npy", array)
    words = "storage=out.npy in=in.npy adjacency=table.npy size_z=16 size_y=16 size_x=16 --force"
    result = gpuctl("run", "brick.sym7_f64", *words.split(), "--socket", any_daemon, cwd=tmp_path)
    assert "skipped = 3" in result.stdout.splitlines()
    close(np.load(tmp_path / "out.npy"), np.outer([1, 0, 0, 1, 1, 1, 1, 0], np.ones(512)))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("stencil star9 cube.npy", 2, "no stencil 'star9'; choose star7"),
        ("stencil star7 cube.npy", 2, "needs --coeff"),
        ("stencil cube27 cube.npy --coeff seven.npy", 1, "needs 27 real numbers"),
        ("stencil star25 cube.npy --brick 2", 2, "--brick of at least 4"),
        ("stencil sym7 cube.npy --ghost 0", 2, "--adjacency must"),
        ("stencil sym7 cube.npy --ghost 4", 2, "multiple of --brick"),
        ("stencil sym7 cube.npy --ghost 16", 1, "leave nothing between ghosts"),
        ("stencil sym7 cube.npy --adjacency garbage.npy", 1, "entry 0 is -1"),
        ("stencil sym7 cube.npy --adjacency twice.npy", 1, "a table of 729 integers"),
        ("stencil sym7 cube.npy --steps 0", 2, "--steps must be"),
        ("pack cube.npy --fold 3", 2, "--fold must divide"),
        ("pack cube.npy --brick 8,8", 2, "must be Z,Y,X"),
        ("pack cube.npy --brick 8,8,8,8", 2, "must be Z,Y,X"),
        ("pack cube.npy --brick 8,8,", 2, "must be Z,Y,X"),
        ("pack cube.npy --brick 0", 2, "from 1 to 1024"),
        ("pack cube.npy --brick 8,8,16", 1, "24 elements along x are no whole number"),
        ("pack cube.npy --grid twice.npy", 1, "brick 0 twice"),
        ("pack cube.npy seven.npy", 1, "must agree"),
        ("pack seven.npy", 1, "three axes"),
        ("pack twice.npy", 1, "f32 or f64"),
        ("pack absent.npy", 1, "absent.npy"),
        ("unpack cube.npy", 2, "needs --shape"),
        ("unpack cube.npy --shape 24", 1, "27 bricks of 512"),
        ("unpack cube.npy --shape 4294967288", 1, "2^32 bricks"),
        ("unpack cube.npy --shape 8,8,192 --brick 8,8,8", 1, "24 bricks of 512"),
        ("unpack cube.npy --shape 24 --brick 1,24,24 --field 1", 1, "no field 1"),
    ],
)
def test_mistakes_are_named_before_a_daemon_is_needed(tmp_path, line, status, message):
    files = {"cube": np.ones((24,) * 3), "seven": np.ones(7), "twice": [0] * 27, "garbage": [-1] * 729}
    for name, array in files.items():
        np.save(tmp_path / f"{name}.npy", array)
    assert message in gpuctl("brick", *line.split(), "-o", "out.npy", status=status, cwd=tmp_path).stderr
    assert not (tmp_path / "out.npy").exists()


def test_an_input_is_never_replaced(daemon, tmp_path):
    np.save(tmp_path / "cube.npy", np.ones((8, 8, 8)))
    gpuctl(
        "brick", "pack", "cube.npy", "-o", "cube.npy", "--force", "--socket", daemon, status=1, cwd=tmp_path
    )
    assert np.load(tmp_path / "cube.npy").shape == (8, 8, 8)
