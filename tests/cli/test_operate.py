"""The operator's commands: status with many clients, top, events, metrics, trace, kick and doctor."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
from clients import HOSTILE, client, eventually, fits, status_of
from programs import BIN, ENVIRONMENT, command, gpuctl, running_daemon

NOP, BAD = {"op": "nop"}, {"op": "no such thing"}


def new_daemon():
    return running_daemon("--backend", "cpu", "--pool", "none")


def kill_worker(daemon):
    with client(daemon, "witness") as ask:
        os.kill(ask("status")["devices"][0]["worker_pid"], signal.SIGKILL)
        eventually(lambda: (status := ask("status"))["healthy"] and status["devices"][0]["restarts"])


@pytest.fixture(scope="module")
def crowded():
    """32 clients, of which 17 has had an error, 22 a refusal and 3 publishes; and a replaced worker."""
    with new_daemon() as daemon, contextlib.ExitStack() as stack:
        kill_worker(daemon)
        eventually(lambda: not status_of(daemon)["clients"])
        for number in reversed(range(32)):
            ask = stack.enter_context(client(daemon, f"jungfrau-9m-module-{number}" if number else HOSTILE))
            queue = ask("queue", depth=2)["handle"]
            ask("submit", queue=queue, jobs=[BAD if number == 17 else NOP])
            if number == 22:
                assert ask("submit", queue=queue, jobs=[NOP] * 3)["error"]
            if number == 3:
                region, queue = ask("region", size=4096)["handle"], ask("queue")["handle"]
                assert "error" not in ask(
                    "publish", queue=queue, region=region, name="out", await_writer=True
                )
        yield daemon


def module_numbers(text):
    return [int(number) for number in re.findall(r"(?m)^jungfrau\S*\.\.\S*-(\d+) ", text)]


def test_status_with_32_clients_in_trouble(crowded):
    text = gpuctl("status", "--socket", crowded).stdout
    assert fits(text)
    assert module_numbers(text) == list(range(1, 32))
    assert re.search(r"RESTARTS +ERRORS\n0 cpu .* 1 +1\nDevice 0: .*SIGKILL", text)
    assert re.search(r"\nout +jungfrau-9m-module-3 +0 +0 +awaits a writer\n", text)
    assert re.search(r"REFUSED +ERRORS\n(.*\n)*.*-22 .* 3 +0\n", text)
    assert re.search(r"\nall 32 .* 3 +1\n$", text)


class Terminal:
    def __init__(self, *args):
        self.ours, self.theirs = pty.openpty()
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.modes = termios.tcgetattr(self.theirs)
        self.output = b""
        self.process = subprocess.Popen(
            command(*args), stdin=self.theirs, stdout=self.theirs, env=ENVIRONMENT
        )

    def read_until(self, pattern):
        deadline = time.monotonic() + 30
        while not (found := re.search(pattern, self.output)):
            if not select.select([self.ours], [], [], 30)[0] or time.monotonic() > deadline:
                self.process.kill()
                pytest.fail(self.output[-2000:].decode(errors="replace"))
            self.output += os.read(self.ours, 65536)
        before, self.output = self.output[: found.end()], self.output[found.end() :]
        return before.decode()

    def screen(self, footer):
        """The next one whose last line ends so."""
        frame = self.read_until(re.escape(footer).encode()).rpartition("\033[H")[2]
        return re.sub(r"\033\[[0-9;]*[a-zA-Z]|\r", "", frame)

    def require_restored(self):
        self.read_until(rb"\033\[\?25h\033\[\?1049l")
        self.process.wait(30)
        assert termios.tcgetattr(self.theirs) == self.modes
        os.close(self.ours)
        os.close(self.theirs)


def test_top_puts_trouble_first_and_scrolls(crowded):
    terminal = Terminal("top", "--socket", crowded)
    screen = terminal.screen("(1 to 11 of 32)")
    assert fits(screen)
    assert screen.count("\n") == 23
    assert module_numbers(screen)[:3] == [17, 22, 1]
    os.write(terminal.ours, b"s\033[6~\033[B")
    assert module_numbers(terminal.screen("(by name)   arrows scroll (13 to 23 of 32)")) == list(
        range(12, 23)
    )
    os.write(terminal.ours, b"q")
    terminal.require_restored()
    assert terminal.process.returncode == 0


def test_top_outlasts_the_daemon_and_tidies_up_after_a_signal():
    with new_daemon() as daemon:
        terminal = Terminal("top", "-n", "0.05", "--socket", daemon)
        assert "No clients." in terminal.screen("(by trouble)")
    terminal.read_until(b"no daemon is running")
    terminal.process.terminate()
    terminal.require_restored()
    assert terminal.process.returncode == -signal.SIGTERM
    assert "needs a terminal" in gpuctl("top", status=2).stderr


def test_events_as_they_happen():
    with new_daemon() as daemon:
        with client(daemon, "early"):
            line = command("events", "--json", "--socket", daemon)
            follower = subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
            assert json.loads(follower.stdout.readline())["name"] == "early"
        assert json.loads(follower.stdout.readline())["kind"] == "left"
        with client(daemon, HOSTILE) as ask:
            assert ask("region", size=1 << 50)["error"]
            kill_worker(daemon)
        past = gpuctl("events", "--once", "--socket", daemon).stdout
        assert len(gpuctl("events", "--once", "-n", 2, "--socket", daemon).stdout.splitlines()) == 2
    rest = follower.stdout.read()
    assert follower.wait(30) == 0
    kinds = [event["kind"] for event in map(json.loads, rest.splitlines())]
    assert [k for k in kinds if k not in ("joined", "left")] == ["refused", "fault", "recovered", "stopping"]
    assert rest.isascii()
    assert json.loads(rest.splitlines()[0])["name"] == HOSTILE
    assert all(re.match(r"\w+ \d\d [\d:.]{12} \w+ ", row) and row.isprintable() for row in past.splitlines())
    assert r'refused   client a"\x1b[2J\x0a' in past


def samples(text):
    """Parses strictly, so that a name which broke out of its label fails."""
    found = {}
    for line in text.splitlines():
        if not line.startswith("# "):
            label = r'\w+="(?:[^"\\]|\\["\\])*"'
            series, value = re.fullmatch(rf"(gpujob_\w+(?:{{{label}(?:,{label})*}})?) (\S+)", line).groups()
            assert series not in found
            found[series] = float(value)
    return found


def total(found, metric, label=""):
    return sum(value for series, value in found.items() if re.match(rf"gpujob_{metric}\b.*{label}", series))


def test_metrics(crowded):
    text = gpuctl("metrics", "--socket", crowded, env={**ENVIRONMENT, "LC_ALL": "C"}).stdout
    found = samples(text)
    assert all(line.isprintable() for line in text.splitlines())
    assert (found["gpujob_up"], found["gpujob_healthy"], found["gpujob_clients"]) == (1, 1, 32)
    assert total(found, "client_errors_total", 'module-17"') == total(found, "client_errors_total") == 1
    assert total(found, "client_refused_total", 'module-22"') == 3
    assert total(found, "device_restarts_total") == 1
    assert total(found, "client_jobs_total") == total(found, "device_jobs_total") == 32
    assert total(found, "device_up") == total(found, "published_awaits_writer") == 1
    assert 0 < total(found, "client_latency_p50_seconds", 'module-1"') < 30
    assert r'name="a\"\\x1b[2J\\x0a' in text
    assert "%s\u00e9x" in text


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(crowded):
    text = gpuctl("metrics", "--socket", crowded).stdout
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)


def test_a_file_of_metrics_does_not_go_stale(daemon, tmp_path):
    gpuctl("metrics", "-o", tmp_path / "gpujob.prom", "--socket", daemon)
    assert total(samples((tmp_path / "gpujob.prom").read_text()), "pool_segments") == 2
    gpuctl("metrics", "-o", tmp_path / "gpujob.prom", status=1)
    assert samples((tmp_path / "gpujob.prom").read_text()) == {"gpujob_up": 0}
    assert os.listdir(tmp_path) == ["gpujob.prom"]


def test_trace(any_daemon, tmp_path):
    size = 1 << 16
    with client(any_daemon, HOSTILE) as ask:
        queue, region = ask("queue")["handle"], ask("region", size=2 * size)["handle"]
        args = {"in": {"handle": region, "size": size}, "out": {"handle": region, "offset": size}, "scale": 3}
        job = {"op": "kernel", "kernel": "memory.affine", "args": args}
        line = command("trace", "-s", 0.5, "-o", tmp_path / "t.json", "--socket", any_daemon)
        with subprocess.Popen(line, env=ENVIRONMENT) as tracer:
            tag = 0
            while tracer.poll() is None:
                tag += 1
                assert "error" not in ask("submit", queue=queue, jobs=[{**job, "tag": tag}])["jobs"][0]
        on_gpu = ask("devices")["devices"][0]["backend"] == "cuda"
    assert tracer.returncode == 0

    slices = [
        e for e in json.loads((tmp_path / "t.json").read_text("ascii"))["traceEvents"] if e["ph"] == "X"
    ]
    tasks = [i for i, event in enumerate(slices) if "args" in event]
    tags = [slices[i]["args"]["tag"] for i in tasks]
    assert tags == list(range(tags[0], tags[-1] + 1))
    for first, end in zip(tasks, [*tasks[1:], len(slices)], strict=True):
        task, *stages = slices[first:end]
        assert (task["name"], task["args"]["client"], task["args"]["bytes"]) == (
            job["kernel"],
            HOSTILE,
            2 * size,
        )
        assert [stage["name"] for stage in stages] == (
            ["upload", "kernel", "download"] if on_gpu else ["kernel"]
        )
        edges = [
            task["ts"],
            *(t for s in stages for t in (s["ts"], s["ts"] + s["dur"])),
            task["ts"] + task["dur"],
        ]
        assert [round(t, 3) for t in edges] == sorted(round(t, 3) for t in edges)


def test_trace_keeps_an_existing_file(daemon, tmp_path):
    (tmp_path / "t.json").write_text("precious")
    gpuctl("trace", "-o", tmp_path / "t.json", "--socket", daemon, status=1)
    assert (tmp_path / "t.json").read_text() == "precious"
    gpuctl("trace", "-o", tmp_path / "t.json", "-f", "-s", 0.01, "--socket", daemon)
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"][0]["name"] == "process_name"
    assert ".json" in gpuctl("trace", "-o", tmp_path / "t.txt", status=2).stderr


def test_kick():
    with (
        new_daemon() as daemon,
        client(daemon, "stuck") as stuck,
        client(daemon, "gpuctl events") as namesake,
    ):
        stuck("region", size=1 << 20)
        assert "no client has" in gpuctl("kick", "nobody", "--socket", daemon, status=1).stderr
        assert gpuctl("kick", "stuck", "--socket", daemon).stdout == f"Kicked stuck (pid {os.getpid()}).\n"
        assert stuck("queue")["error"]["code"] == "ESTALE"
        eventually(lambda: namesake("status")["region_bytes"] == 0)

        line = command("events", "--socket", daemon)
        with subprocess.Popen(line, stdout=subprocess.PIPE, env=ENVIRONMENT) as other:
            other.stdout.readline()
            assert "none was kicked" in gpuctl("kick", "gpuctl events", "--socket", daemon, status=1).stderr
            gpuctl("kick", other.pid, "--socket", daemon)
            assert other.wait(30) == 1
        gpuctl("kick", "--number", namesake("hello")["client"], "--socket", daemon)
        assert namesake("queue")["error"]["code"] == "ESTALE"


def findings(daemon, status=0, launcher=()):
    """The verdict and the text, with its fix, of each subject."""
    line = [*launcher, *command("doctor", "--socket", daemon)]
    result = subprocess.run(line, capture_output=True, text=True, env=ENVIRONMENT)
    assert result.returncode == status, result.stdout + result.stderr
    found = {}
    for verdict, subject, text in re.findall(r"(?m)^(\w+) +(\S+) +(.*(?:\n .*)*)", result.stdout):
        assert ("Fix: " in text) == (verdict != "ok")
        found[subject] = found.get(subject, "") + " ".join([verdict, *text.split()])
    return found


def test_doctor(crowded):
    found = findings(crowded)
    assert list(found) == ["socket", "daemon", "device", "driver", "/dev/shm", "memlock"]
    assert all(found[subject].startswith("ok") for subject in ("socket", "daemon", "driver", "memlock"))
    assert re.match("warn .*SIGKILL", found["device"])
    os.chmod(crowded, 0o666)
    assert findings(crowded)["socket"].startswith("warn any user")
    os.chmod(crowded, 0o600)
    assert "cannot use both" in findings(crowded)["socket"]
    os.chmod(crowded, 0o660)


def test_doctor_without_a_daemon():
    found = findings("/nonexistent/socket", status=1, launcher=["prlimit", "--memlock=65536"])
    assert re.match("FAIL .*No such file.*systemctl enable", found["socket"])
    assert re.match("warn .*64.0 KiB.*LimitMEMLOCK", found["memlock"])


def test_doctor_sees_the_shared_memory_of_the_daemon(own_mounts):
    launcher = own_mounts("mount -t tmpfs -o size=64m shm /dev/shm")
    with running_daemon("--backend", "cpu", "--pool", "none", launcher=launcher) as daemon:
        assert re.match("warn 64.0 MiB of 64.0 MiB .*remount.*--shm-size", findings(daemon)["/dev/shm"])
        with client(daemon, "greedy") as ask:
            ask("region", size=56 << 20)
            assert findings(daemon, status=1)["/dev/shm"].startswith("FAIL 8.00 MiB")


def simulator(*args):
    if not os.environ.get("GPUJOB_CUDASIM"):
        pytest.skip("this build has no CUDA, or the simulator was not found")
    return [os.environ["GPUJOB_CUDASIM"], *args, "--"]


def test_doctor_knows_an_old_driver():
    found = findings("/nonexistent/socket", status=1, launcher=simulator("--driver-version", "11080"))
    assert found["driver"].startswith("FAIL it supports only CUDA 11.8 Fix: install one for CUDA 1")


def test_sensors_and_numa(tmp_path):
    variables = [f"LD_LIBRARY_PATH={BIN.parent}/tests/fake-nvml", f"FAKE_NVML_XID={tmp_path}/xid"]
    launcher = ["env", *variables, *simulator("--devices=2", "--memory=128M")]
    with running_daemon("--backend", "cuda", "--pool", "2x1M", launcher=launcher) as daemon:
        (tmp_path / "xid").touch()
        known, unknown = eventually(lambda: (ds := status_of(daemon)["devices"])[0]["xid_errors"] and ds)
        text = gpuctl("status", "--socket", daemon).stdout
        found = samples(gpuctl("metrics", "--socket", daemon).stdout)
        assert re.search("Xid 79.* 8 of its 16 PCIe lanes", findings(daemon)["device"])
        assert "Xid 79" in gpuctl("events", "--once", "--socket", daemon).stdout
        policies = Path(f"/proc/{known['worker_pid']}/numa_maps")
        if policies.exists():
            segments = [row.split()[1] for row in policies.read_text().splitlines() if "/dev/shm/" in row]
            assert segments == [f"prefer:{known['properties']['numa_node']}"] * 2
    assert (known["celsius"], known["last_xid"], known["xid_errors"], unknown["celsius"]) == (61, 79, 1, None)
    assert fits(text)
    assert re.search(r"\n0 cuda .* 61 C +4x8 .*\n1 cuda .* - +- .*\nDevice 0: .*Xid 79", text)
    assert (total(found, "device_temperature_celsius"), total(found, "device_pcie_max_lanes")) == (61, 16)
