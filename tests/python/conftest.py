import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import gpujob
import numpy as np
import pytest
from programs import blocks, gpuctl, running_daemon


@pytest.fixture(scope="session")
def socket():
    plugins = os.environ["GPUJOB_PLUGINS"]
    with running_daemon("--backend=cpu", "--pool=none", "--deadline=300", "--plugins", plugins) as path:
        yield path


@pytest.fixture
def gpu(socket):
    with contextlib.closing(gpujob.connect(socket)) as connection:
        yield connection


@pytest.fixture
def any_gpu(any_daemon):
    with gpujob.connect(any_daemon) as connection:
        yield connection


@pytest.fixture
def eventually():
    def wait_until(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    return wait_until


@pytest.fixture
def paused(gpu, eventually):
    """Within `with paused():` the worker is stopped, so no job finishes."""
    worker = gpu.devices()[0]["worker_pid"]

    @contextlib.contextmanager
    def pause():
        os.kill(worker, signal.SIGSTOP)
        try:
            threads = list(Path(f"/proc/{worker}/task").iterdir())
            eventually(lambda: all(") T " in (thread / "stat").read_text() for thread in threads))
            yield
        finally:
            os.kill(worker, signal.SIGCONT)

    return pause


@pytest.fixture
def python(socket, tmp_path):
    """Runs a script in an interpreter of its own, which must exit cleanly. Returns what it printed."""

    def run(script, **environment):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        result = subprocess.run(
            [sys.executable, "-B", "-X", "faulthandler", "script.py"],
            env={**os.environ, "GPUJOB_SOCKET": socket, **environment},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


@pytest.fixture
def run_examples(python, tmp_path):
    """Runs the examples of a page of the manual in order, as one script, beside a simulated run."""

    def run(page, **environment):
        gpuctl("jungfrau", "simulate", "--frames", 8, "-o", tmp_path)
        examples = "".join(blocks(page, "python"))
        assert python(examples + "print(gpujob.__name__)", **environment) == "gpujob\n"

    return run


class Detector:
    """Four modules in a square, with darks in three stages and a few drifting frames that have photons."""

    def __init__(self, folder):
        chance = np.random.default_rng(1)
        shape = (1024, 2048)
        level = chance.integers(2000, 3000, shape, np.uint16)
        noise = chance.integers(0, 30, (1024 + 64, 2048), np.uint16)
        self.darks = np.stack([level + noise[i : i + 1024] for i in range(8)])
        self.darks[4:6] |= 0x4000
        self.darks[6:] |= 0xC000
        self.raw = np.stack([level + noise[8 + i : 8 + i + 1024] + i for i in range(12)])
        self.raw.flat[chance.integers(0, self.raw.size, 5000)] += 500
        self.gain = np.ones((3, *shape), np.float32) * np.float32([40, -1.5, -0.1])[:, None, None]
        self.gain *= 1 + noise[:1024] / np.float32(100)
        for name in ("darks", "raw", "gain"):
            np.save(folder / f"{name}.npy", getattr(self, name))
        self.folder = folder


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    yield (made := Detector(tmp_path_factory.mktemp("detector")))
    shutil.rmtree(made.folder)
