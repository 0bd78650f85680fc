"""Regions, buffers, and copies between them."""

import errno
import os

import gpujob
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def held(gpu, what):
    return sum(client[what] for client in gpujob.status(gpu.socket)["clients"] if client["name"] == "held")


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u8", "f2", "f8", "c8", "S3", "u2,f4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (2, 1, 3, 2, 5)])
def test_every_type_and_shape_comes_back_from_the_device(gpu, dtype, shape):
    region = gpu.region(shape, dtype)
    assert (type(region), region.shape, region.dtype) == (np.ndarray, shape, np.dtype(dtype))
    assert not any(region.tobytes())
    array = np.arange(region.size).reshape(shape).astype(dtype)
    assert_array_equal(gpu.download(gpu.upload(array)), array, strict=True)


@pytest.mark.parametrize("size", [(1 << 16) - 1, 1 << 16, (1 << 16) + 63, 1_000_003])
def test_a_large_array_is_staged_whole_from_any_address(gpu, size):
    array = np.random.default_rng(size).integers(0, 256, size + 3, np.uint8)[3:]
    assert_array_equal(gpu.download(gpu.upload(array)), array)


def test_a_region_lasts_as_long_as_any_view_of_it(socket):
    with gpujob.connect(socket, name="held") as gpu:
        view = gpu.region((4, 1024), np.uint32)[2]
        gpu.run("memory.affine", in_=np.arange(1024, dtype=np.uint32), out=view, scale=2)
        before = held(gpu, "region_bytes")
        assert view[5] == 10
        del view
        assert held(gpu, "region_bytes") == before - 4 * 4096


def test_a_buffer_lasts_as_long_as_any_part_of_it(socket):
    with gpujob.connect(socket, name="held") as gpu:
        part = gpu.upload([[1, 2], [3, 4]])[1]
        assert gpu.download(part).tolist() == [3, 4]
        del part
        assert held(gpu, "buffers") == 0


def test_parts_of_a_buffer_are_what_numpy_would_select(any_gpu):
    array = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)
    buffer = any_gpu.buffer(array.shape, array.dtype, pitched=True)
    any_gpu.queue(buffer.device).copy(buffer, array).wait()
    s = np.s_
    for key in (s[2], s[-1, 1:5:2], s[..., 3], s[1:, ..., ::3], s[4:2], s[1, 2, 3], s[:: 1 << 62], s[9:]):
        assert_array_equal(any_gpu.download(buffer[key]), array[key], strict=True)
    for key in (s[5], s[::-1], s[0, 0, 0, 0], s[[1]], s[None], s[..., ...]):
        with pytest.raises(IndexError):
            buffer[key]


def test_copies_follow_any_strides_and_cross_devices(any_gpu):
    last = len(any_gpu.devices()) - 1
    region = any_gpu.region((6, 8), np.float32, pitched=True)
    region[:] = np.arange(48).reshape(6, 8)
    first, second = (any_gpu.buffer((4, 6), np.float32, device=device) for device in (0, last))
    out = np.zeros((6, 4), ">f4")
    with any_gpu.queue(0) as queue:
        queue.copy(first, region.T[::2])
        queue.fill(first[1], 0.5)
        queue.copy(second, first)
        queue.copy(out.T[::-1], second)
    expected = region.T[::2].copy()
    expected[1] = 0.5
    assert_array_equal(out.T[::-1], expected)


def test_a_named_buffer_outlives_its_client(socket, gpu):
    with gpujob.connect(socket) as other:
        buffer = other.upload(np.arange(6.0).reshape(2, 3))
        buffer.name("python.named")
        with pytest.raises(gpujob.Error) as refusal:
            other.upload([1]).name("python.named")
        assert refusal.value.errno == errno.EEXIST
        with pytest.raises(ValueError, match="whole buffer"):
            buffer[0].name("python.part")
    assert "python.named" in [each["name"] for each in gpu.named_buffers()]
    opened = gpu.open_buffer("python.named")
    gpu.remove_buffer("python.named")
    assert_array_equal(gpu.download(opened), np.arange(6.0).reshape(2, 3), strict=True)
    with pytest.raises(gpujob.Error, match=r"python\.named"):
        gpu.open_buffer("python.named")


def test_a_device_global_is_shared_with_its_kernels(gpu):
    assert gpu.run("test.increment").results == {"value": 43}
    assert gpu.download(gpu.device_global("test.scalar")).tolist() == [43]
    assert gpu.run("test.increment").results == {"value": 44}


def test_a_private_daemon_lasts_for_its_block():
    with gpujob.private(backend="cpu", threads=1, max_faults=2) as gpu:
        pid = gpujob.status(gpu.socket)["pid"]
        assert gpu.run("memory.sum", in_=np.ones(9, np.uint32)).results == {"sum": 9}
    assert not os.path.exists(f"/proc/{pid}") and not os.path.exists(os.path.dirname(gpu.socket))
    with pytest.raises(gpujob.Error, match="no daemon is running"):
        gpujob.connect(gpu.socket)
    with pytest.raises(gpujob.Error, match=r"did not start.*backend"), gpujob.private(backend="abacus"):
        pass
