"""Help, and the commands that describe the daemon."""

import json
import os
import pty
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import zmq
from clients import HOSTILE, client, fits
from programs import BIN, ENVIRONMENT, command, commands, gpuctl

COMMANDS = [name for name in commands() if name != "bench"]  # whose help is gpujob-bench's


def test_help_lists_every_command():
    text = gpuctl("--help").stdout
    source = "".join(path.read_text() for path in (Path(__file__).parents[2] / "client/gpuctl").rglob("*.c"))
    defined = re.findall(r'struct command \w+ = {\s*\.name = "(.*?)"', source)
    assert sorted(commands()) == sorted(defined), "each belongs in the list in client/gpuctl/CMakeLists.txt"
    assert fits(text)
    assert gpuctl("help").stdout == text
    assert "jungfrau convert" in gpuctl("jungfrau", "-h").stdout
    assert gpuctl("--version").stdout.startswith("gpuctl ")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    text = gpuctl(*name.split(), "--help").stdout
    assert text.startswith(f"Usage: gpuctl {name}")
    assert fits(text)
    assert gpuctl("help", *name.split()).stdout == text


def test_the_socket_can_be_named_anywhere(daemon):
    for line in (["--socket", daemon], ["--socket", daemon, "status"], ["status", f"--socket={daemon}"]):
        assert " is healthy" in gpuctl(*line).stdout
    assert " is healthy" in gpuctl(env={**ENVIRONMENT, "GPUJOB_SOCKET": daemon}).stdout


@pytest.mark.parametrize("line", ["", "status --json", "devices", "kernels"])
def test_an_absent_daemon_is_a_failure(line):
    result = gpuctl(*line.split(), status=1)
    assert "absent.sock" in result.stderr
    assert result.stdout == ""


def test_status_shows_a_client_and_its_errors(daemon):
    with client(daemon, "module-7") as ask:
        queue = ask("queue")["handle"]
        for job in ({"op": "nop"}, {"op": "nop"}, {"op": "no such thing"}):
            assert ask("submit", queue=queue, jobs=[job])["event"] == "completions"
        text = gpuctl("status", "--socket", daemon).stdout
        status = json.loads(gpuctl("status", "--json", "--socket", daemon).stdout)

    header, row = (
        next(n for n in text.splitlines() if n.startswith(w)).split() for w in ("CLIENT", "module-7")
    )
    assert header == ["CLIENT", "PID", "MEMORY", "DEPTH", "JOBS/S", "GB/S", "P50", "P99", "ERRORS"]
    assert (row[1], row[-1]) == (str(os.getpid()), "1")
    assert row[-2].endswith("s")
    assert "0 cpu" in text
    assert "1.00 MiB" in text
    (entry,) = (entry for entry in status["clients"] if entry["name"] == "module-7")
    assert (status["healthy"], entry["pid"], entry["jobs"], entry["errors"]) == (True, os.getpid(), 3, 1)


def test_a_hostile_name_stays_text(daemon):
    with client(daemon, HOSTILE):
        text = gpuctl("status", "--socket", daemon).stdout
        raw = gpuctl("status", "--json", "--socket", daemon).stdout
    assert fits(text)
    assert r'a"\x1b[2J' in text
    assert raw.isascii()
    assert "\033" not in raw
    assert HOSTILE in [entry["name"] for entry in json.loads(raw)["clients"]]


@pytest.mark.parametrize(
    ("changes", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(daemon, changes, coloured):
    ours, theirs = pty.openpty()
    env = {**ENVIRONMENT, "TERM": "xterm", "NO_COLOR": "", **changes}
    subprocess.run(command("--socket", daemon), stdout=theirs, env=env, check=True)
    assert (b"\033[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_an_unhealthy_daemon_with_large_figures(daemon, options):
    """A real status is changed, and served by a stand-in."""
    with client(daemon, "n" * 63):
        status = json.loads(gpuctl("status", "--json", "--socket", daemon).stdout)
    large = {"errors": 123456789, "jobs_per_second": 12345678.9, "bytes_per_second": 4.567e11}
    status["healthy"] = False
    status["devices"][0].update(large, state="down", name="GPU " * 30, reason="it fell off the bus; " * 9)
    status["clients"][-1].update(
        large, pid=4194303, queue_depth=65536, latency_p50_ns=1.2e6, latency_p99_ns=9e11
    )

    with tempfile.TemporaryDirectory() as folder, zmq.Context.instance().socket(zmq.ROUTER) as server:
        server.rcvtimeo = 30000
        server.bind(f"ipc://{folder}/sock")
        line = command("status", *options, "--socket", f"{folder}/sock")
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
            *route, request = server.recv_multipart()
            echo = {key: value for key, value in json.loads(request).items() if key == "id"}
            server.send_multipart([*route, json.dumps({**status, **echo}).encode()])
            text = process.stdout.read()
    assert process.returncode == 1
    if options:
        assert json.loads(text) == status
    else:
        assert fits(text)
        assert all(
            w in text for w in ("unhealthy", "fell off the bus", "12.3M", "456.70", "1.20 ms", "15.0 min")
        )


def test_devices(daemon):
    (device,) = json.loads(gpuctl("devices", "--json", "--socket", daemon).stdout)["devices"]
    text = gpuctl("devices", "--socket", daemon).stdout
    assert device["backend"] == "cpu"
    assert f"pid {device['worker_pid']}," in text
    assert fits(text)


def test_kernels(daemon):
    kernels = json.loads(gpuctl("kernels", "--json", "--socket", daemon).stdout)["kernels"]
    listing = gpuctl("kernels", "--socket", daemon).stdout
    assert fits(listing)
    for kernel in kernels:
        text = gpuctl("kernels", kernel["name"], "--socket", daemon).stdout
        assert kernel["name"] in listing
        assert all(f"\n  {param['name']} " in text for param in kernel["params"])
        assert fits(text)
        assert json.loads(gpuctl("kernels", kernel["name"], "--json", "--socket", daemon).stdout) == kernel
    assert "u16[frames,pixels], read" in gpuctl("kernels", "jungfrau.convert_i16", "--socket", daemon).stdout
    assert "no kernel 'nope'" in gpuctl("kernels", "nope", "--socket", daemon, status=1).stderr


def test_only_the_jungfrau_commands_need_the_program_that_loads_hdf5(tmp_path, daemon):
    alone = shutil.copy(BIN / "gpuctl", tmp_path)
    assert "hdf5" not in subprocess.check_output(["ldd", alone], text=True)
    options = {"capture_output": True, "text": True, "env": {**ENVIRONMENT, "PATH": str(tmp_path)}}
    assert subprocess.run([alone, "status", "--socket", daemon], **options).returncode == 0
    result = subprocess.run([alone, "jungfrau", "simulate"], **options)
    assert result.returncode == 1 and "cannot run gpuctl-jungfrau" in result.stderr


def test_bench_hands_over_to_the_program_beside_gpuctl(tmp_path):
    shutil.copy(BIN / "gpuctl", tmp_path)
    line = [tmp_path / "gpuctl", "--socket", "s", "bench", "paced", "--json"]
    options = {"capture_output": True, "text": True, "env": {**ENVIRONMENT, "PATH": str(tmp_path)}}
    assert "cannot run gpujob-bench" in subprocess.run(line, **options).stderr

    (tmp_path / "gpujob-bench").write_text('#!/bin/sh\necho "$@"\nexit 7\n')
    (tmp_path / "gpujob-bench").chmod(0o755)
    result = subprocess.run(line, **options)
    assert (result.returncode, result.stdout) == (7, "--socket s paced --json\n")
