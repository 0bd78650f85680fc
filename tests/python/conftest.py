import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import gpujob
import pytest
from programs import running_daemon


@pytest.fixture(scope="session")
def socket():
    with running_daemon("--backend=cpu", "--pool=none", "--plugins", os.environ["GPUJOB_PLUGINS"]) as path:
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

    def run(script):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        result = subprocess.run(
            [sys.executable, "-B", "-X", "faulthandler", "script.py"],
            env={**os.environ, "GPUJOB_SOCKET": socket},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
