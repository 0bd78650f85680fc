"""A site's own kernels: built against the installed package, and compiled while the daemon serves."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from clients import status_of
from programs import BIN, ENVIRONMENT, gpuctl, running_daemon

EXAMPLE = Path(__file__).parents[2] / "client/examples/plugin"
SOURCE = (EXAMPLE / "threshold.cu").read_text()
CUDASIM = os.environ.get("GPUJOB_CUDASIM")
needs_gpu = pytest.mark.skipif(not CUDASIM, reason="this build has no CUDA, or the simulator was not found")

TROUBLE = """#include <gpujob/plugin.h>
KERNEL_MANIFEST({"name": "site.crash"}, {"name": "site.hang", "params": [
    {"name": "flag", "type": "u32", "access": "read", "shape": [1]}]})
KERNEL_ENTRY(site_crash) { volatile uintptr_t nowhere = 64; *(volatile int *)nowhere = 1; }
KERNEL_ENTRY(site_hang) { while (*(volatile uint32_t *)call->args[0].data == 0) {} }
"""


def serve(backend, *args):
    launcher = [CUDASIM, "--devices=2", "--memory=128M", "--"] if backend == "cuda" else []
    return running_daemon("--backend", backend, "--pool", "none", *args, launcher=launcher)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The installed example and two more, built as a site would."""
    root = tmp_path_factory.mktemp("site")
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", root / "prefix"], check=True)
    source = shutil.copytree(root / "prefix/share/doc/gpujob/examples/plugin", root / "source")
    (source / "trouble.cu").write_text(TROUBLE)
    (source / "future.c").write_text("const unsigned gpujob_plugin[8] = { 99 };\n")
    with open(source / "CMakeLists.txt", "a") as lists:
        lists.write("gpujob_add_plugin(trouble trouble.cu)\nadd_library(future MODULE future.c)\n")
    options = [f"-DCMAKE_PREFIX_PATH={root}/prefix", f"-DGPUJOB_CUDA={bool(CUDASIM)}", "-GNinja"]
    subprocess.run(["cmake", "-S", source, "-B", root / "build", *options], check=True)
    subprocess.run(["cmake", "--build", root / "build"], check=True)
    return root / "build"


@pytest.fixture(scope="module")
def gpu():
    with serve("cuda") as path:
        yield path


def require_threshold(daemon, folder, kept=np.greater_equal):
    values = np.random.default_rng(1).normal(size=3001).astype("f4")
    np.save(folder / "in.npy", values)
    words = [f"in={folder}/in.npy", f"out={folder}/out.npy", "level=0", "--force", "--socket", daemon]
    result = gpuctl("run", "site.threshold", *words)
    assert f"hits = {kept(values, 0).sum()}" in result.stdout
    np.testing.assert_array_equal(np.load(folder / "out.npy"), np.where(kept(values, 0), values, 0))


def load(daemon, folder, source, status=0):
    (folder / "site.cu").write_bytes(source.encode())
    return gpuctl("kernels", "load", folder / "site.cu", "--socket", daemon, status=status)


def test_the_example_is_short():
    assert len(SOURCE.splitlines()) < 50


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_plugins_in_the_folder_run_and_bad_ones_harm_only_themselves(
    built, backend, tmp_path, capfd, monkeypatch
):
    monkeypatch.setitem(ENVIRONMENT, "ASAN_OPTIONS", "handle_segv=0")
    np.save(tmp_path / "zero.npy", np.zeros(1, "u4"))
    with serve(backend, "--plugins", str(built), "--deadline", "1") as daemon:
        assert "libfuture.so is refused: it was built for kernel interface 99" in capfd.readouterr().err
        assert "to blame" in gpuctl("run", "site.crash", "--socket", daemon, status=1).stderr
        hang = gpuctl("run", "site.hang", f"flag={tmp_path}/zero.npy", "--socket", daemon, status=1)
        assert "deadline" in hang.stderr
        require_threshold(daemon, tmp_path)


def test_the_cpu_back_end_loads_a_built_plugin_while_it_serves(built, tmp_path):
    with serve("cpu") as daemon:
        refusal = gpuctl("kernels", "load", built / "libfuture.so", "--socket", daemon, status=1)
        assert "kernel interface 99" in refusal.stderr
        for size in 20, 100, 3000, 9000:
            (tmp_path / "cut.so").write_bytes((built / "threshold.so").read_bytes()[:size])
            refusal = gpuctl("kernels", "load", tmp_path / "cut.so", "--socket", daemon, status=1)
            assert "cut short" in refusal.stderr
        if CUDASIM:
            assert "gpujob_add_plugin" in load(daemon, tmp_path, SOURCE, status=1).stderr
        gpuctl("kernels", "load", built / "threshold.so", "--socket", daemon)
        require_threshold(daemon, tmp_path)


def library_that(folder, action, when="constructor"):
    source = f"#include <signal.h>\n#include <unistd.h>\n__attribute__(({when})) void f(void) {{ {action}; }}"
    path = folder / f"{when}-{action[:4]}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
    return path


def test_a_library_that_crashes_or_hangs_as_it_opens_harms_no_process(built, tmp_path, capfd):
    fates = {
        library_that(tmp_path, "raise(SIGABRT)"): "was killed by SIGABRT",
        library_that(tmp_path, "_exit(0)", "destructor"): "exited with status 0",
    }
    shutil.copy(built / "threshold.so", tmp_path)
    shutil.copy(built / "threshold.so", tmp_path / "twin.so")
    with serve("cpu", "--plugins", str(tmp_path), "--start-timeout", "1.5") as daemon:
        log = capfd.readouterr().err
        assert "twin.so is refused: another plugin has a kernel site.threshold" in log
        for path, fate in fates.items():
            assert f"{path} is refused: a process that opened it {fate}" in log
        fates[library_that(tmp_path, "pause()")] = "did not open within 1.5 s"
        for path, fate in fates.items():
            assert fate in gpuctl("kernels", "load", path, "--socket", daemon, status=1).stderr

        gpuctl("kernels", "load", built / "threshold.so", "--socket", daemon)
        *_, old, new = json.loads(gpuctl("kernels", "--json", "--socket", daemon).stdout)["kernels"]
        assert (old["name"], new["name"]) == (f"site.threshold.{new['number'] - 1}", "site.threshold")
        require_threshold(daemon, tmp_path)
        status = status_of(daemon)
        assert status["devices"][0]["restarts"] == 0
        for pid, mapped in (status["pid"], False), (status["devices"][0]["worker_pid"], True):
            assert ("gpujob-plugin" in Path(f"/proc/{pid}/maps").read_text()) == mapped


@needs_gpu
def test_a_loaded_source_survives_its_workers_and_can_be_replaced(gpu, tmp_path):
    as_windows_saves_it = "\ufeff" + SOURCE.replace("\n", "\r\n")
    assert load(gpu, tmp_path, as_windows_saves_it).stdout == "Loaded site.threshold.\n"
    require_threshold(gpu, tmp_path)
    load(gpu, tmp_path, SOURCE.replace(">= level", "<= level"))
    require_threshold(gpu, tmp_path, np.less_equal)

    for device in json.loads(gpuctl("devices", "--json", "--socket", gpu).stdout)["devices"]:
        os.kill(device["worker_pid"], signal.SIGKILL)
    require_threshold(gpu, tmp_path, np.less_equal)


@needs_gpu
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hits += hit", "hits += hat", 'site.cu(31): error: identifier "hat" is undefined'),
        ('"batch": "pixels",', '"batch": "pixels"', "KERNEL_MANIFEST is not valid JSON"),
        ('"access": "read"', '"access": "in"', "params.access: must be read"),
        ('"batch": "pixels"', '"batch": "frames"', "batch axis frames is not one of its dims"),
        ('"site.threshold"', '"memory.sum"', "there is a kernel memory.sum already"),
        ('"name": "out"', '"name": "in"', "in is the name of two parameters"),
        ('"level", "type": "f32"', '"level", "type": "float"', "level needs a type such as"),
        ("ENTRY(site_threshold)", "ENTRY(threshold)", "no KERNEL_ENTRY(site_threshold)"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tmp_path, old, new, message, gpu):
    before = gpuctl("kernels", "--socket", gpu).stdout
    assert message in load(gpu, tmp_path, SOURCE.replace(old, new), status=1).stderr
    assert gpuctl("kernels", "--socket", gpu).stdout == before
