"""gpujobd as systemd runs it: settings, activation, the watchdog, reloading and the journal."""

import contextlib
import ctypes
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from clients import HOSTILE, client, eventually, status_of
from programs import BIN, ENVIRONMENT

GPUJOBD = str(BIN / "gpujobd")


class Service:
    """A daemon with a file of settings, and the other end of its notifications."""

    def __init__(self, folder, notify):
        self.folder, self.notify = folder, notify
        self.socket, self.settings, self.log = f"{folder}/sock", folder / "gpujobd.json", folder / "log"
        self.settings.write_text("{}")
        self.log.touch()
        self.process = None

    def start(self, *args, launcher=(), stdin=None, **variables):
        line = [
            *launcher,
            GPUJOBD,
            "--backend=cpu",
            "--socket",
            self.socket,
            "--config",
            self.settings,
            *args,
        ]
        env = {**ENVIRONMENT, "NOTIFY_SOCKET": f"{self.folder}/notify", **variables}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(line, env=env, stdin=stdin, stderr=log)

    def expect(self, pattern):
        """Returns the notifications before the one that matches."""
        before = []
        while not re.match(pattern, message := self.notify.recv(4096).decode()):
            before.append(message)
            assert len(before) < 1000
        return before

    def reload(self, text):
        self.settings.write_text(text)
        self.process.send_signal(signal.SIGHUP)
        self.expect(r"RELOADING=1\nMONOTONIC_USEC=\d+$")
        self.expect("READY=1")
        return self.log.read_text().splitlines()[-1]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()


@pytest.fixture
def service():
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"{folder}/notify")
        notify.settimeout(30)
        service = Service(Path(folder), notify)
        try:
            yield service
        finally:
            if service.process and service.process.poll() is None:
                service.stop()


def check_config(path, *args):
    return subprocess.run([GPUJOBD, "--check-config", path, *args], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{\n"backend": "cpu",\n"bakend": 1}', ":3: bakend: is not a setting"),
        (
            '{"limits": {"client": {"queues": 1},\n"user": {\n"queues": "x"}}}',
            ':3: limits.user.queues "x": expected',
        ),
        ('{"limits": {"users": {}}}', ":1: limits.users: is not a setting"),
        ('{"limits": {"user": {"pinned_bytes": "99999999T"}}}', "such as 512M or 2GiB"),
        (
            '{"limits.user.queues": 1,\n"limits": {"user": {"queues": 2}}}',
            ":2: limits.user.queues: is set twice",
        ),
        ('{"pool": ["4x4M"]}', "expected a string or a number"),
        ('{"deadline": {"seconds": 1}}', ":1: deadline "),
        ('{"cores": "0-1000"}', "cores that this machine has"),
        ('{"plugins": "/nonexistent"}', 'plugins "/nonexistent": cannot read'),
        ('{"\\u001b[2J\\n": 1}', ":1: ?[2J?: is not a setting"),
        ('{\n"threads": 2,\n}', ":3:1: not valid JSON"),
        ("[]", "must hold a JSON object"),
        ("", "not valid JSON"),
        pytest.param(" " * 70000, "is too long", id="long"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, complaint):
    (tmp_path / "c.json").write_text(text)
    result = check_config(tmp_path / "c.json")
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_good_settings_pass(tmp_path):
    text = '\ufeff{\r\n"deadline": 0.5, "limits": {"client": {}, "user": {"pinned_bytes": "2GiB"}}\r\n}\r\n'
    (tmp_path / "c.json").write_text(text, "utf-8")
    for path in (tmp_path / "c.json", Path(__file__).parents[2] / "deploy/gpujobd.json"):
        assert check_config(path).stdout == f"{path} is valid\n"


def test_flags_override_the_file_and_ready_means_pinned(service):
    core = max(os.sched_getaffinity(0))
    service.settings.write_text(f'{{"backend": "cuda", "pool": "1x1M", "cores": {core}}}')
    service.start("--pool", "3x2MiB")
    service.expect("READY=1")
    status = status_of(service.socket)
    assert [(pool["segment_size"], pool["ready"]) for pool in status["pools"]] == [(2 << 20, 3)]
    (device,) = status["devices"]
    assert device["detail"].endswith(" 1 thread")
    threads = os.listdir(f"/proc/{device['worker_pid']}/task")
    assert all(os.sched_getaffinity(int(thread)) == {core} for thread in threads)
    assert os.sched_getaffinity(status["pid"]) == os.sched_getaffinity(0)


def activate(service, link_path):
    """systemd-socket-activate makes sockets of one type, and passes on those that it was given."""
    if not shutil.which("systemd-socket-activate"):
        pytest.skip("systemd-socket-activate is not installed")
    activator = f"systemd-socket-activate -l {service.socket} -E NOTIFY_SOCKET -E ASAN_OPTIONS"
    launcher = ["sh", "-c", f'LISTEN_PID=$$ LISTEN_FDS=1 exec {activator} "$@" 3<&0 </dev/null', "sh"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.bind(link_path)
        link.listen()
        service.start("--pool", "none", launcher=launcher, stdin=link)
    eventually(lambda: "Listening on" in service.log.read_text())


def test_a_client_activates_the_daemon(service):
    activate(service, service.socket + ".link")
    assert not select.select([service.notify], [], [], 0)[0]
    with client(service.socket, "first") as ask:
        assert "error" not in ask("submit", queue=ask("queue")["handle"], jobs=[{"op": "nop"}])["jobs"][0]
        service.expect("READY=1")
        service.expect("STATUS=1 of 1 cpu device up, 1 client$")
    service.expect("STATUS=1 of 1 cpu device up, 0 clients$")
    service.stop()
    assert sorted(path.name for path in service.folder.glob("sock*")) == ["sock", "sock.link"]


def test_sockets_that_clients_would_not_find_are_refused(service):
    activate(service, service.socket + ".other")
    with socket.socket(socket.AF_UNIX) as knock:
        knock.connect(service.socket)
        assert service.process.wait(30) == 1
    assert "ListenSequentialPacket=PATH.link" in service.log.read_text()


def test_sockets_that_were_promised_and_not_passed_are_not_replaced_by_others(service):
    service.start("--pool", "none", launcher=["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=200 exec "$@"', "sh"])
    assert service.process.wait(30) == 1
    assert "cannot take the sockets that LISTEN_FDS names" in service.log.read_text()


def test_the_watchdog_is_fed_through_a_hung_worker(service):
    service.start("--pool", "none", "--deadline", "0.2", WATCHDOG_USEC="300000")
    service.expect("STATUS=1 of 1 cpu device up, 0 clients, 0 jobs/s")
    os.kill(status_of(service.socket)["devices"][0]["worker_pid"], signal.SIGSTOP)
    while "it is back" not in service.log.read_text():
        service.expect("WATCHDOG=1")


@contextlib.contextmanager
def unkillable(pid, holds_descriptors):
    """A tracer hears of a death first, and the parent only when the tracer lets go."""
    seize, interrupt, resume, stop_at_exit, any_child = 0x4206, 0x4207, 7, 0x40, 0x40000000

    def ptrace(*args):
        return ctypes.CDLL(None).ptrace(*map(ctypes.c_long, args))

    if ptrace(seize, pid, 0, stop_at_exit if holds_descriptors else 0):
        pytest.skip("this user may not trace processes")
    ptrace(interrupt, pid, 0, 0)
    os.waitpid(pid, any_child)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        ptrace(resume, pid, 0, 0)
        while os.WIFSTOPPED(os.waitpid(pid, any_child)[1]):
            ptrace(resume, pid, 0, 0)


def test_a_device_is_down_for_as_long_as_its_worker_cannot_be_killed(service):
    service.start("--pool", "none", "--deadline", "0.2", "--start-timeout", "1.5", WATCHDOG_USEC="300000")
    service.expect("READY=1")
    with client(service.socket, "witness") as ask:
        queue, worker = ask("queue")["handle"], ask("status")["devices"][0]["worker_pid"]
        why = f"pid {worker}, is stuck in the driver"
        with unkillable(worker, holds_descriptors=True):
            closed = ask("submit", queue=queue, jobs=[{"op": "nop"}])
            assert (closed["event"], why in closed["error"]["message"]) == ("closed", True)
            (device,) = ask("status")["devices"]
            assert (device["state"], why in device["reason"]) == ("down", True)
            assert why in ask("queue")["error"]["message"]
        eventually(lambda: ask("status")["healthy"])
        assert "error" not in ask("submit", queue=ask("queue")["handle"], jobs=[{"op": "nop"}])["jobs"][0]


def test_a_worker_that_never_finishes_dying_does_not_hold_up_a_stop(service):
    service.start("--pool", "none", "--start-timeout", "1.5")
    service.expect("READY=1")
    worker = status_of(service.socket)["devices"][0]["worker_pid"]
    with unkillable(worker, holds_descriptors=False):
        os.kill(worker, signal.SIGKILL)
        service.process.terminate()
        assert service.process.wait(20) == 1
    assert "cannot be killed" in service.log.read_text()


def test_the_watchdog_starves_when_no_device_can_start(service):
    if not os.environ.get("GPUJOB_CUDASIM"):
        pytest.skip("this build has no CUDA, or the simulator was not found")
    # A worker loads the driver from the first folder that has one.
    launcher = [os.environ["GPUJOB_CUDASIM"], "--memory=128M", "--", "sh", "-c"]
    launcher += [f'LD_LIBRARY_PATH={service.folder}:$LD_LIBRARY_PATH exec "$@"', "sh"]
    service.start("--pool", "none", "--backend", "cuda", launcher=launcher, WATCHDOG_USEC="300000")
    service.expect("WATCHDOG=1")
    with client(service.socket, "witness") as ask:
        (service.folder / "libcuda.so.1").write_text("not a driver")
        os.kill(ask("status")["devices"][0]["worker_pid"], signal.SIGKILL)
        while "it is down" not in service.log.read_text():
            service.expect("STATUS=")
        assert not ask("status")["healthy"]
    service.expect("STATUS=0 of 1 cuda device up, 0 clients, 0 jobs/s; device 0: no NVIDIA driver")
    assert not [message for _ in range(4) for message in service.expect("STATUS=")]
    (service.folder / "libcuda.so.1").unlink()
    service.expect("WATCHDOG=1")


def test_a_reload_changes_limits_and_keeps_clients(service):
    service.settings.write_text('{"limits": {"client": {"pinned_bytes": "1M"}}}')
    service.start("--pool", "none", "--limits.client.queues", "1")
    service.expect("READY=1")
    with client(service.socket, "patient") as ask:
        queue = ask("queue")["handle"]
        assert ask("region", size=2 << 20)["error"]["code"] == "EDQUOT"
        assert "stay as they were" in service.reload('{"limits": {"client": {"pinned_bytes": "4M"}}, "x": 1}')
        assert ask("region", size=2 << 20)["error"]["code"] == "EDQUOT"
        said = service.reload('{"threads": 2, "limits": {"client": {"pinned_bytes": "4M", "queues": 9}}}')
        assert said.endswith("threads changes only at a restart")
        assert "handle" in ask("region", size=2 << 20)
        assert ask("queue")["error"]["code"] == "EDQUOT"
        assert "error" not in ask("submit", queue=queue, jobs=[{"op": "nop"}])["jobs"][0]


def test_a_stop_drains(service):
    service.start("--pool", "none")
    service.expect("READY=1")
    with client(service.socket, "last") as ask:
        queue, worker = ask("queue")["handle"], ask("status")["devices"][0]["worker_pid"]
        os.kill(worker, signal.SIGSTOP)
        assert ask("submit", id=1, queue=queue, jobs=[{"op": "nop", "tag": 7}])["submitted"] == 1
        service.process.terminate()
        service.expect("STOPPING=1")
        service.expect("STATUS=stopping: ")
        assert ask("status")["stopping"]
        os.kill(worker, signal.SIGCONT)
        assert service.process.wait(30) == 0
        (done,) = ask("status")["jobs"]  # the last message, rather than an answer
    assert (done["tag"], "error" in done) == (7, False)


@contextlib.contextmanager
def journal(service, own_mounts):
    """Starts the daemon where a socket of the test has the journal's name. Yields a reader of entries."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{service.folder}/journal")
        listener.settimeout(30)
        folder = "/run/systemd/journal"
        script = f"mount -t tmpfs run /run; mkdir -p {folder}; ln -s {service.folder}/journal {folder}/socket"
        log = service.log.stat()
        service.start(
            "--pool", "none", launcher=own_mounts(script), JOURNAL_STREAM=f"{log.st_dev}:{log.st_ino}"
        )
        yield lambda: dict(line.split("=", 1) for line in listener.recv(65536).decode().splitlines())


def test_the_journal_gets_fields_and_plain_text(service, own_mounts):
    with journal(service, own_mounts) as next_entry:
        eventually(lambda: next_entry()["MESSAGE"].startswith("ready on"))
        with client(service.socket, HOSTILE + "\nPRIORITY=0") as ask:
            ask("region", size=1 << 50)
        joined, refused = next_entry(), next_entry()
    assert (joined["GPUJOB_EVENT"], joined["PRIORITY"]) == ("joined", "7")
    assert (refused["GPUJOB_EVENT"], refused["PRIORITY"], refused["SYSLOG_IDENTIFIER"]) == (
        "refused",
        "4",
        "gpujobd",
    )
    assert (refused["GPUJOB_CLIENT_PID"], refused["GPUJOB_CLIENT_UID"]) == (str(os.getpid()), "0")
    assert refused["GPUJOB_CLIENT_NAME"].startswith('a"?[2J??????%s\u00e9x')
    assert refused["GPUJOB_CLIENT_NAME"] in refused["MESSAGE"]
    assert service.log.read_text() == ""


def test_repeated_messages_are_counted_and_not_logged(service):
    service.start("--pool", "none", "--limits.client.queues", "0")
    service.expect("READY=1")
    with client(service.socket, "insistent") as ask:
        for _ in range(50):
            ask("queue")
        assert sum(event["kind"] == "refused" for event in ask("events")["events"]) == 50
    service.stop()
    log = service.log.read_text()
    assert log.count("was refused") == 20
    assert '30 more "refused" events were not logged' in log
