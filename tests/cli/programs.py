"""A pytest plugin that runs gpuctl and gpujobd from $GPUJOB_BIN."""

import contextlib
import os
import re
import select
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pytest

SOURCE = Path(__file__).parents[2]
BIN = Path(os.environ.get("GPUJOB_BIN") or SOURCE / "build/release/bin").resolve()
SHARED = Path(os.environ.get("GPUJOB_SHARED") or SOURCE.parent / "shared")

# Unless a test says otherwise, no daemon is within reach.
ENVIRONMENT = {**os.environ, "GPUJOB_SOCKET": str(BIN / "absent.sock"), "LC_ALL": "C.UTF-8"}


def page(name: str) -> str:
    return (SOURCE / "docs" / name).read_text()


def blocks(name: str, language: str) -> list[str]:
    """The fenced samples of a page of the manual."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page(name))


def command(*args: object) -> list[str]:
    return [str(word) for word in (BIN / "gpuctl", *args)]


def gpuctl(
    *args: object, status: int = 0, env: dict[str, str] = ENVIRONMENT, **options: Any
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command(*args), capture_output=True, text=True, timeout=120, env=env, **options)
    assert result.returncode == status, result.stderr
    return result


def commands() -> list[str]:
    """The names that gpuctl's help lists."""
    return re.findall(r"(?m)^  ([a-z]\S*(?: \S+)?)(?:  |$)", gpuctl("--help").stdout)


def reference_data(family: str) -> Path:
    """Skips the test if there is none."""
    folder = SHARED / "data" / family
    if not folder.is_dir():
        pytest.skip(f"there is no reference data in {folder} (set GPUJOB_SHARED)")
    return folder


def convert(daemon: str, *args: object) -> npt.NDArray[Any]:
    with tempfile.TemporaryDirectory() as folder:
        gpuctl("jungfrau", "convert", *args, "-o", f"{folder}/out.npy", "--socket", daemon)
        return np.asarray(np.load(f"{folder}/out.npy"))


def brick(daemon: str, *args: object) -> npt.NDArray[Any]:
    """The output of `gpuctl brick`. An array among the arguments is given as a file."""
    with tempfile.TemporaryDirectory() as folder:
        words = list(args)
        for i, arg in enumerate(args):
            if isinstance(arg, np.ndarray):
                np.save(f"{folder}/{i}.npy", arg)
                words[i] = f"{folder}/{i}.npy"
        gpuctl("brick", *words, "-o", f"{folder}/out.npy", "--socket", daemon)
        return np.asarray(np.load(f"{folder}/out.npy"))


@contextlib.contextmanager
def running_daemon(*args: str, launcher: Sequence[str] = ()) -> Iterator[str]:
    """Yields the socket's path once the daemon is ready."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"{folder}/notify")
        line = [*launcher, str(BIN / "gpujobd"), "--socket", f"{folder}/sock", *args]
        process = subprocess.Popen(line, env={**ENVIRONMENT, "NOTIFY_SOCKET": f"{folder}/notify"})
        try:
            while not (select.select([notify], [], [], 0.05)[0] and b"READY=1" in notify.recv(4096)):
                assert process.poll() is None, "gpujobd did not start"
            yield f"{folder}/sock"
        finally:
            process.terminate()
            status = process.wait(30)
        assert status == 0


@pytest.fixture(scope="session")
def daemon() -> Iterator[str]:
    with running_daemon("--backend", "cpu", "--pool", "2x1M") as path:
        yield path


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def any_daemon(request: pytest.FixtureRequest) -> Iterator[str]:
    """The CPU back end, then two simulated GPUs."""
    launcher = []
    if request.param == "cuda":
        if not os.environ.get("GPUJOB_CUDASIM"):
            pytest.skip("this build has no CUDA, or the simulator was not found")
        launcher = [os.environ["GPUJOB_CUDASIM"], "--devices=2", "--memory=128M", "--"]
    with running_daemon("--backend", request.param, "--pool", "none", launcher=launcher) as path:
        yield path


@pytest.fixture
def unnamed() -> Iterator[dict[str, str]]:
    """An environment that names no daemon, with an empty $TMPDIR."""
    roots = ("/etc", "/lib", "/usr/lib", "/usr/local/lib")
    units = [unit for root in roots for unit in Path(root).glob("systemd/system/gpujob*.service")]
    if units or Path("/run/gpujob").exists():
        pytest.skip("a system daemon is installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield {**{k: v for k, v in ENVIRONMENT.items() if k != "GPUJOB_SOCKET"}, "TMPDIR": folder}


class Simulation:
    """The files of `gpuctl jungfrau simulate`, and their contents."""

    def __init__(self, folder: Path, *args: object) -> None:
        self.folder = folder
        self.advice = gpuctl("jungfrau", "simulate", "-o", folder, *args).stdout
        self.raw, self.pedestal, self.gain, self.mask, self.photons = (
            np.load(folder / f"{name}.npy") for name in ("raw", "pedestal", "gain", "mask", "photons")
        )

    def arguments(self, *inputs: object, **changes: object) -> list[object]:
        """For the conversion that gives the truth. An option that is changed to None is left out."""
        options = {name: self.folder / f"{name}.npy" for name in ("pedestal", "gain", "mask")}
        words: list[object] = list(inputs or [self.folder / "raw.npy"])
        for name, value in {**options, "photon_energy": 12.4, **changes}.items():
            if value is not None:
                words += ["--" + name.replace("_", "-"), *(value if isinstance(value, list) else [value])]
        return words


@pytest.fixture(scope="session")
def sim(tmp_path_factory: pytest.TempPathFactory) -> Simulation:
    """An odd shape, and enough frames to go round the ring of batches and end on a short one."""
    return Simulation(tmp_path_factory.mktemp("sim"), "--shape", "101x203", "--frames", 137)


@pytest.fixture(scope="session")
def own_mounts() -> Callable[[str], list[str]]:
    """Makes a launcher that first runs a script where no other process sees what it mounts."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "test", "/run"], capture_output=True).returncode:
        pytest.skip("this user may not have mounts of their own")
    return lambda script: [*unshare, "sh", "-ec", f'{script}; exec "$@"', "sh"]
