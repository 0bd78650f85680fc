"""slsReceiver's files and stream give the frames that the detector sent, and mark those that it did not."""

import json
import os
import pty
import re
import select
import signal
import socket

import numpy as np
import pytest
import zmq
from beamline import END, LOST, convert_h5, finish, read_h5, receiver, running, stream_header, write_run
from programs import gpuctl

same = np.testing.assert_array_equal
SMALL = {"ports": (2, 2), "port": (8, 12)}


def words(count, rows=16, columns=24):
    return np.random.default_rng(count).integers(0, 0x4000, (count, rows, columns), np.uint16)


def raw(*args):
    return convert_h5(None, *args, "--raw")


def refusal(master, *args):
    out = master.with_name("out.h5")
    said = gpuctl("jungfrau", "convert", master, "--raw", *args, "-o", out, status=1).stderr
    assert not out.exists()
    return said


@pytest.fixture
def lossy(tmp_path):
    """Its lost packets hold stale data, as they do without padding."""
    frames = words(9)
    lost = {(0, 52): [1], (3, 52): [0, 1], (1, 54): None, **{(port, 56): None for port in range(4)}}
    master = write_run(tmp_path, frames, numbers=range(51, 60), lost=lost, per_file=2, **SMALL)
    frames[1, 4:8, :12] = frames[1, 8:, 12:] = frames[3, 8:, :12] = frames[5] = LOST
    return master, frames


def test_losses_are_masked_and_counted(lossy):
    master, frames = lossy
    out = raw(master)
    same(out["data"], frames)
    same(out["frame_number"], range(51, 60))
    same(out["bunch_id"], [7051, 7052, 7053, 7054, 7055, 0, 7057, 7058, 7059])
    same(out["missing_packets"], [0, 3, 0, 2, 0, 8, 0, 0, 0])
    assert out["count_time"] == 10e-6
    assert "3 of the run's 9 frames lost 13 packets" in out["stderr"]


@pytest.mark.parametrize("first", [0, 3, 5, 8])
def test_a_range_of_frames_and_pixels(lossy, first):
    master, frames = lossy
    out = raw(master, master, "--first", first + 4, "--frames", 7, "--roi", "5,20,3,9")
    same(out["data"], np.concatenate([frames, frames])[first + 4 : first + 11, 3:10, 5:21])


@pytest.mark.parametrize("name", ["x.npy", "x.bin"])
def test_a_range_of_plain_frames(tmp_path, name):
    frames = words(6)
    np.save(tmp_path / name, frames) if name == "x.npy" else frames.tofile(tmp_path / name)
    out = raw(tmp_path / name, "--shape", "16,24", "--first", 2, "--roi", "5,20,3,9")
    same(out["data"], frames[2:, 3:10, 5:21])
    same(out["frame_number"], [3, 4, 5, 6])
    assert "no frame is selected" in refusal(tmp_path / name, "--shape", "16,24", "--first", 6)
    assert "the frames have 16x24" in refusal(tmp_path / name, "--shape", "16,24", "--roi", "0,24,0,3")


def test_numbers_that_leap_are_not_filled_in(tmp_path):
    frames, numbers = words(3), [4, 5, 2**63 + 1]
    master = write_run(tmp_path, frames, numbers=numbers, master={"Total Frames": 3}, **SMALL)
    out = raw(master, "--first", 1)
    same(out["data"], frames[1:])
    assert out["frame_number"].tolist() == numbers[1:]
    assert f"leaves out {2**63 - 5} frame numbers" in out["stderr"]


def test_a_missing_file_and_a_cut_record_are_reported(tmp_path):
    frames = words(6)
    master = write_run(tmp_path, frames, per_file=2, **SMALL)
    (tmp_path / "run_d2_f1_0.raw").unlink()
    os.truncate(tmp_path / "run_d0_f2_0.raw", 400)
    frames[2:4, :8, 12:] = frames[5, :8, :12] = LOST
    out = raw(master)
    same(out["data"], frames)
    assert "run_d2_f1_0.raw: is missing" in out["stderr"]
    assert "run_d0_f2_0.raw: its last frame is cut off" in out["stderr"]


def test_the_masters_of_versions_6_and_8(tmp_path):
    frames = words(2)
    write_run(tmp_path, frames, **SMALL)
    lines = ["Version : 6.4", "Detector Type   : Jungfrau", "Geometry : [2, 2]", "Image Size : 192 bytes"]
    (tmp_path / "run_master_0.raw").write_text(
        "\r\n".join([*lines, "Pixels : [12, 8]", "Detector Type : 1 byte"])
    )
    same(raw(tmp_path / "run_master_0.raw")["data"], frames)

    rois = [{"xmin": 10, "xmax": 15, "ymin": 9, "ymax": 11}]
    keys = {"Image Size in bytes": None, "Image Size": 192, "Receiver Roi": None, "Receiver Rois": rois}
    master = write_run(tmp_path, frames[:, :3, :6], name="v8", corner=(9, 10), master=keys, **SMALL)
    same(raw(master)["data"], frames[:, :3, :6])


def test_moench_packets_have_eight_rows(tmp_path):
    frames = words(1, 400, 400)
    master = write_run(
        tmp_path, frames, port=(400, 400), lost={(0, 1): [2]}, master={"Detector Type": "Moench"}
    )
    frames[0, 16:24] = LOST
    out = raw(master)
    same(out["data"], frames)
    assert out["x_pixel_size"] == 25e-6


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"Detector Type": "Gotthard2"}, "type Gotthard2"),
        ({"Detector Type": None}, "not an slsReceiver master"),
        ({"Geometry": {"x": 1, "y": 2}}, "no such port"),
        ({"Geometry": {"x": 60000, "y": 60000}}, "more than 256 ports"),
        ({"Pixels": {"x": 12}}, '"Pixels" is missing'),
        ({"Pixels": {"x": 6, "y": 8}, "Image Size in bytes": 96}, "does not fit its master"),
        ({"Image Size in bytes": 96}, "not 8x12 pixels of 16 bits"),
        ({"Receiver Roi": {"xmin": 0, "xmax": 24, "ymin": 0, "ymax": 3}}, "not a rectangle within"),
        ({"Receiver Rois": [{}, {}]}, "2 regions of interest"),
    ],
)
def test_a_wrong_master_is_refused(tmp_path, keys, said):
    assert said in refusal(write_run(tmp_path, words(3), master=keys, **SMALL))


def test_a_run_that_is_not_as_it_was_written(tmp_path):
    master = write_run(tmp_path, words(4), numbers=[1, 3, 2, 4], **SMALL)
    assert "frame number 2 is out of order" in refusal(master)
    assert "name the master file" in refusal(tmp_path / "run_d0_f0_0.raw")
    (tmp_path / "copy.json").write_bytes(master.read_bytes())
    assert "keeps its name" in refusal(tmp_path / "copy.json")
    (tmp_path / "other_master_0.json").write_bytes(master.read_bytes())
    assert "other_d0_f0_0.raw are missing" in refusal(tmp_path / "other_master_0.json")
    (tmp_path / "other_d0_f0_0.raw.gz").write_bytes(b"x")
    assert "gunzip" in refusal(tmp_path / "other_master_0.json")
    master.write_bytes(master.read_bytes()[:90])
    assert "truncated" in refusal(master)


def test_a_stream_matches_its_ports_by_number(tmp_path):
    frames, out = words(6), tmp_path / "out.h5"
    frames[2, 12:] = LOST
    changes = {(3, 1): {"packetNumber": 1}, (4, 0): {"packetNumber": 1}, (5, 1): {"size": 7}}
    with receiver(2) as source, running("jungfrau", "convert", source.address, "--raw", "-o", out) as process:
        source.await_subscriber()
        source.send(1, END)
        for number, frame in enumerate(frames, 1):
            for port, image in enumerate(np.split(frame, 2)):
                if (number, port) != (2, 0):
                    more = {"detSpec1": 2**64 - number, **changes.get((number, port), {})}
                    source.send(port, stream_header(number, image, port, 2, **more), image)
        source.send(0, END)
        source.send(1, END)
        said = finish(process)
    frames[1, :8] = frames[3, :8] = frames[4, 8:] = LOST
    result = read_h5(out)
    same(result["data"], frames)
    same(result["missing_packets"], [0, 2, 1, 2, 2, 0])
    assert result["bunch_id"].tolist() == [2**64 - number for number in range(1, 7)]
    assert "rx_padding is off" in said
    assert "a message was left out" in said


def test_the_other_ports_follow_the_first(tmp_path):
    frames, out = words(3), tmp_path / "out.npy"
    with receiver(2) as source:
        line = ["jungfrau", "convert", f"tcp://127.0.0.1:{source.first}", "--raw", "--frames", 3, "-o", out]
        with running(*line) as process:
            for port in range(2):
                source.await_subscriber(port)
                for number, frame in enumerate(frames, 1):
                    image = np.split(frame, 2)[port]
                    source.send(port, stream_header(number, image, port, 2), image)
            assert f"name them all, as in {source.address}" in finish(process)
    same(np.load(out), frames)


def test_a_stream_of_another_detector_is_refused(tmp_path):
    with (
        receiver() as source,
        running("jungfrau", "convert", source.address, "--raw", "-o", tmp_path / "o.h5") as p,
    ):
        source.await_subscriber()
        source.send(0, stream_header(1, words(1)[0], detType=1), words(1)[0])
        assert "type Eiger" in finish(p, 1)
    assert os.listdir(tmp_path) == []


def test_ctrl_c_before_the_first_frame_leaves_nothing(tmp_path):
    with (
        receiver() as source,
        running("jungfrau", "convert", source.address, "--raw", "-o", tmp_path / "o.h5") as p,
    ):
        assert "waiting for frames" in p.stderr.readline()
        p.send_signal(signal.SIGINT)
        assert "no output was written" in finish(p, -signal.SIGINT)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["out.h5", "out.npy"])
def test_a_live_run_shows_itself_and_keeps_its_frames_at_ctrl_c(daemon, sim, tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        preview = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    for role in ("pedestal", "gain", "mask"):
        np.save(tmp_path / f"{role}.npy", getattr(sim, role)[..., :100, :])
    constants = {role: tmp_path / f"{role}.npy" for role in ("pedestal", "gain", "mask")}
    frames, truth, screen = sim.raw[:, :100], sim.photons[:, :100], ""
    terminal, its_end = pty.openpty()
    with receiver() as source, zmq.Context() as context, context.socket(zmq.SUB) as viewer:
        viewer.subscribe(b"")
        viewer.connect(preview)
        line = [*sim.arguments(source.address, **constants), "--preview", preview, "--socket", daemon]
        with running("jungfrau", "convert", *line, "-o", tmp_path / name, stderr=its_end) as process:
            source.await_subscriber()
            for sent in range(1, 3000):
                source.send(0, stream_header(sent, frames[0]), frames[(sent - 1) % len(frames)])
                if select.select([terminal], [], [], 0.02)[0]:
                    screen += os.read(terminal, 4096).decode()
                if "frames/s" in screen and viewer.poll(0):
                    break
            process.send_signal(signal.SIGINT)
            finish(process, -signal.SIGINT)
        assert viewer.poll(0)
        text, image = viewer.recv_multipart()
    os.close(its_end)
    screen += os.read(terminal, 4096).decode()
    os.close(terminal)

    header = json.loads(text)
    assert (header["shape"], header["bitmode"], header["size"]) == ([203, 100], 16, len(image))
    shown = truth[(header["frameNumber"] - 1) % len(frames)].clip(0, 0x3FFF)
    same(np.frombuffer(image, "u2").reshape(100, 203), shown)
    kept = np.load(tmp_path / name) if name == "out.npy" else read_h5(tmp_path / name)["data"]
    assert re.search(r"run: \d+ frames, ", screen)
    assert f"{name} has the {len(kept)} frames so far" in screen
    assert header["frameNumber"] <= len(kept) <= sent
    same(kept, np.resize(truth, kept.shape))


def test_a_host_that_does_not_exist_is_named_at_once(tmp_path):
    # No name server is asked for a name with an empty part.
    line = ["jungfrau", "convert", "tcp://receiver..lab:30001", "--raw", "-o", tmp_path / "o.h5"]
    assert "tcp://receiver..lab: cannot find that host" in gpuctl(*line, status=1).stderr


def test_a_stream_and_its_preview_may_use_ipv6(tmp_path):
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            preview = f"tcp://[::1]:{probe.getsockname()[1]}"
    except OSError:
        pytest.skip("the loopback interface has no IPv6")
    (frame,), out = words(1), tmp_path / "o.npy"
    with zmq.Context() as context, context.socket(zmq.XPUB) as source:
        source.ipv6, source.rcvtimeo, source.linger = True, 30_000, 0
        source.bind("tcp://[::1]:*")
        address = source.last_endpoint.decode()
        with running("jungfrau", "convert", address, "--raw", "--preview", preview, "-o", out) as process:
            assert source.recv() == b"\x01"
            source.send_multipart([json.dumps(stream_header(1, frame)).encode(), frame.tobytes()])
            source.send_json(END)
            finish(process)
    same(np.load(out), [frame])


def test_a_preview_does_not_take_the_place_of_a_file(tmp_path):
    master = write_run(tmp_path, words(1), port=(16, 24))
    line = [master, "--raw", "--preview", f"ipc://{master}", "-o", tmp_path / "o.h5"]
    assert "is not a socket" in gpuctl("jungfrau", "convert", *line, status=1).stderr
    assert master.is_file()
