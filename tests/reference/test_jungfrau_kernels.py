"""The JUNGFRAU kernels, through `gpuctl run` on both back ends, against other programs' results."""

import gzip
import itertools

import numpy as np
import pytest
from programs import gpuctl

same = np.testing.assert_array_equal
OUT = object()


@pytest.fixture
def golden(data):
    return lambda name: np.load(data / f"golden/{name}.npy")


@pytest.fixture
def run(any_daemon, tmp_path):
    """Returns the kernel's arrays by name. OUT asks for an output."""
    numbers = itertools.count()

    def run_kernel(kernel, **parameters):
        paths = {}
        for name, value in parameters.items():
            if not np.isscalar(value):
                parameters[name] = paths[name] = tmp_path / f"{next(numbers)}.npy"
                if value is not OUT:
                    np.save(paths[name], value)
        words = (f"{name}={value}" for name, value in parameters.items())
        gpuctl("run", f"jungfrau.{kernel}", *words, "--socket", any_daemon)
        return {name: np.load(path) for name, path in paths.items()}

    return run_kernel


def flat(array):
    return array.reshape(len(array), -1)


def calibrate(run, darks):
    sums = run("darks", raw=flat(darks), sums=np.zeros((6, darks[0].size), "u8"))["sums"]
    return run("calibrate", sums=sums, mean=OUT, rms=OUT, mask=OUT)


def prepare(run, pedestal, **parameters):
    return run("prepare", pedestal=flat(pedestal).astype("f4"), table=OUT, **parameters)["table"]


def test_calibration_is_sf_daq_brokers_and_aares(run, golden):
    ours = calibrate(run, golden("pedestal/darks"))
    mask = golden("pedestal/sfdaq_mask").ravel()
    same(ours["mean"], flat(golden("pedestal/sfdaq_mean")))
    np.testing.assert_allclose(ours["rms"], flat(golden("pedestal/sfdaq_rms")), rtol=0, atol=1e-7)
    same(ours["mask"] % 8192, mask)
    same(ours["mean"][:, mask == 0], flat(golden("pedestal/aare_mean"))[:, mask == 0])
    faulty = [ours["mask"].reshape(8, 32)[row, row + (row > 1)] for row in range(1, 8)]
    assert faulty == [8192, 5652, 4, 16, 8194, 2, 5632]


def test_tracking_and_sums_are_jfconverters(run, golden):
    darks = calibrate(run, golden("tracking/darks"))
    raw = golden("tracking/raw")
    job = {
        "table": prepare(run, darks["mean"], gain=golden("tracking/gain"), photon_energy=12.4),
        "track": np.zeros(240, "u4"),
        "rms": darks["rms"][0].astype("f4"),
        "out": OUT,
    }
    unrounded = run("convert_f32", raw=raw, **job)["out"]
    np.testing.assert_allclose(unrounded, golden("tracking/jfconverter_photons_f32"), rtol=3e-7, atol=0.002)
    errors = run("convert_i16", raw=raw, **job)["out"] - golden("tracking/jfconverter_photons_i16")
    assert np.abs(errors).sum() == 2  # ties, which JFConverter rounds away from zero
    sums = run("sum_i32", raw=raw.reshape(40, 10, 240), count=10, **job)["out"]
    same(sums, golden("tracking/jfconverter_sum10_i32"))


def read_clusters(path, record):
    """Each frame's count, and all records."""
    words, counts, records = np.fromfile(path, "i4"), [], []
    while len(words):
        counts.append(words[1])
        records.append(words[2 : 2 + words[1] * record])
        words = words[2 + words[1] * record :]
    return counts, np.concatenate(records).reshape(-1, record)


@pytest.mark.parametrize(("size", "found"), [(3, 1607), (5, 1553)])
def test_clusters_have_aares_centres(run, golden, data, size, found):
    record = 1 + size * size
    darks = calibrate(run, golden("clusters/darks"))
    table = prepare(run, darks["mean"])
    ours = run(
        "clusters",
        table=table.reshape(6, 24, 40),
        raw=golden("clusters/raw"),
        out=OUT,
        capacity=2000,
        track=np.zeros((24, 40), "u4"),
        rms=darks["rms"][0].reshape(24, 40).astype("f4"),
        counts=OUT,
        columns=40,
        record=record,
    )
    counts, theirs = read_clusters(data / f"golden/clusters/aare_{size}x{size}.clust", record)
    same(ours["counts"], counts)
    assert sum(counts) == found
    same(ours["out"][:found, 0], theirs[:, 0])
    errors = np.abs(ours["out"][:found, 1:] - theirs[:, 1:])
    assert errors.max() <= 1
    assert errors.mean() < 0.001

    drift = run("drift", table=table, track=ours["track"].ravel(), drift=OUT)["drift"]
    state = flat(golden(f"clusters/aare_{size}x{size}_state"))
    np.testing.assert_allclose(table[0] + drift, state[2], rtol=0, atol=0.05)


def pattern(modules):
    y, x = np.mgrid[: 512 * modules, :1024]
    return (1 + (7 * x + 13 * y) % 251).reshape(1, modules, 512, 1024)


@pytest.mark.parametrize(
    ("name", "dtype", "origins", "options", "tolerance"),
    [
        ("ju_JF01T03", "i16", [(0, 0), (550, 0), (1100, 0)], {"gaps": 1, "plain": 1}, 0),
        ("ju_JF22T01", "i32", [(0, 0)], {"gaps": 1, "plain": 1, "turns": 3}, 0),
        ("ju_interp", "f32", [(0, 0)], {"gaps": 3}, 1e-4),
        ("jfjoch_split", "i16", [(0, 0)], {}, 0),
    ],
)
def test_geometry(run, golden, name, dtype, origins, options, tolerance):
    modules = pattern(len(origins)).astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
    if name == "jfjoch_split":
        modules -= 20
        modules[0, 0, (255, 10, 256), (255, 512, 100)] = 32767, 32767, -32768
    theirs = golden(f"geometry/{name}")
    job = {"in": modules, "origins": np.array(origins, "u4"), "height": len(theirs), "width": theirs.shape[1]}
    ours = run(f"assemble_{dtype}", out=OUT, **job, **options)["out"]
    np.testing.assert_allclose(ours[0], theirs, rtol=0, atol=tolerance)


def test_the_real_frames_statistics_sum_and_sparse_entries(run, data):
    folder = data / "real/diffraction"
    raw = np.stack([np.fromfile(folder / f"mod5_raw{frame}.bin", "u2") for frame in range(4)])
    pedestal = np.stack([np.fromfile(folder / f"mod5_pedeG{stage}.bin", "f4") for stage in range(3)])
    gain = np.frombuffer(gzip.decompress((folder / "gain_recovered.bin.gz").read_bytes()), "f8")
    job = {"table": prepare(run, pedestal, gain=gain.reshape(3, -1), photon_energy=12.4), "statistics": OUT}

    total = run("sum_i32", raw=raw[None], out=OUT, count=4, **job)
    saturated = total["out"] == 2**31 - 1
    assert (saturated.sum(), total["out"][~saturated].sum()) == (6, 3_209_852)
    assert total["statistics"][0, 0, :4].tolist() == [501, 37, 3, 0]
    same(total["statistics"][0, :, 4], [821_116, 833_350, 798_602, 779_672])

    sparse = run("sparse", raw=raw, out=OUT, capacity=2000, counts=OUT, threshold=20, veto=501, **job)
    assert sparse["counts"].tolist() == [[456, 0], [503, 1], [500, 0], [514, 1]]
    assert np.count_nonzero(sparse["out"][:, 1]) == 503 + 514
    same(sparse["statistics"], total["statistics"][0])
