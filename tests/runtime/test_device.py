"""npusim.Device: tensors and a clock that last across launches."""

import numpy as np
import pytest
from support import FAMILIES, add

import npusim
from npusim import Device, InputError, KernelError, TensorSpec, Workspace

X = (np.arange(3000) % 31).astype(np.float16)


@npusim.kernel
def move(core, source, target, *, count=64, barrier=True):
    local = core.buffer("local", count, source.dtype)
    core.copy(local, source[:count])
    if barrier:
        core.barrier("ALL")
    core.copy(target[:count], local)


@pytest.mark.parametrize("soc", FAMILIES)
def test_outputs_feed_the_next_launch(soc):
    device = Device(soc)
    first = device.run("Add", [X, X])
    second = device.run("Mul", [first.outputs[0], device.put(X)])
    np.testing.assert_array_equal(np.asarray(second.outputs[0]), 2 * X * X)
    assert device.cycles == device.trace.cycles == first.cycles + second.cycles
    assert device.time_us == pytest.approx(first.time_us + second.time_us)
    assert len(device.trace) == len(first.trace) + len(second.trace)


@pytest.mark.parametrize("cache", ["cold", "warm", {"x1": "warm"}])
def test_the_top_level_call_is_the_same_on_a_new_device(cache):
    alone = npusim.run("Add", [X, X], soc="910b", cache=cache)
    device = Device("910b")
    device.run("Add", [X, X], cache=cache)
    assert device.trace.header == alone.trace.header
    np.testing.assert_array_equal(device.trace.columns, alone.trace.columns)


def test_put_and_asarray_copy():
    values = X.astype(">f2")
    tensor = Device("910b").put(values)
    values[:] = 0
    np.asarray(tensor)[:] = 0
    np.testing.assert_array_equal(np.asarray(tensor), X)
    assert (tensor.shape, tensor.dtype, tensor.nbytes) == ((3000,), np.float16, 6000)


def test_a_launch_writes_in_place_on_the_device_and_on_the_host():
    device, host = Device("910b"), np.zeros_like(X)
    z = device.put(np.zeros((30, 100), np.float16))
    (flat,) = device.launch(add, [X, X, z.reshape(-1)]).outputs
    (kept,) = device.launch(add, [flat, flat, host]).outputs
    np.testing.assert_array_equal(np.asarray(z), 2 * X.reshape(30, 100))
    np.testing.assert_array_equal(host, 4 * X)
    host[:] = 0
    np.testing.assert_array_equal(np.asarray(kept), 4 * X)


def test_timing_alone_passes_along_a_chain():
    timed, valued = Device("910b"), Device("910b")
    for device, x in ((timed, TensorSpec(X.shape, X.dtype)), (valued, X)):
        device.run("Mul", [device.run("Add", [x, x]).outputs[0], X])
    assert timed.cycles == valued.cycles
    with pytest.raises(InputError, match=r"3000:float16 on Ascend910B1> has no values"):
        np.asarray(timed.run("Add", [TensorSpec(X.shape, X.dtype), X]).outputs[0])


def test_a_workspace_keeps_its_values_and_its_undefined_bytes():
    device, out = Device("910b"), np.zeros(128, np.float16)
    scratch = device.put(Workspace(128, "float16"))
    assert device.launch(move, [X, scratch], cores=1).outputs == []
    device.launch(move, [scratch, out], cores=1)
    np.testing.assert_array_equal(out[:64], X[:64])
    with pytest.raises(KernelError, match="undefined bytes reach 'target', elements 64 to 127"):
        device.launch(move, [scratch, out], cores=1, params={"count": 128})


def test_a_fault_leaves_the_device_as_it_was():
    device, twin = Device("910b"), Device("910b")
    z, twins_z = (each.run("Add", [X, X]).outputs[0] for each in (device, twin))
    with pytest.raises(KernelError, match="race"):
        device.launch(move, [X, z], cores=1, params={"barrier": False}, cache="cold")
    np.testing.assert_array_equal(np.asarray(z), 2 * X)
    device.run("Exp", [z])
    twin.run("Exp", [twins_z])
    assert device.trace.header.launches == twin.trace.header.launches


def test_main_memory_is_taken_until_a_tensor_is_dropped():
    device = Device("910b")
    most = TensorSpec(device.soc.gm.bytes * 3 // 4, "int8")
    held = device.put(most)
    with pytest.raises(InputError, match=r"with those on the device, take .* but Ascend910B1 has"):
        device.put(most)
    del held
    assert device.put(most).nbytes == most.nbytes


def test_a_new_device_has_an_empty_trace():
    device = Device("950")
    assert (device.cycles, device.time_us, len(device.trace)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d, t: Device("910b").run("Exp", [t]), "x is on another device"),
        (lambda d, t: npusim.launch(add, [X, X, t], soc="910b"), "tensor 2 is on another device"),
        (lambda d, t: d.launch(add, [t, X, t]), "writes 'z', whose array overlaps that of 'x'"),
        (lambda d, t: d.put(X, cache="hot"), "cache cannot be 'hot'"),
        (lambda d, t: d.put("text"), "must be an array of numbers or a TensorSpec"),
        (lambda d, t: t.reshape(7, -1), "cannot reshape array of size 3000"),
        (lambda d, t: d.run("Exp", [t], cache={"y": "warm"}), "Exp has no input 'y'"),
        (lambda d, t: d.run("Exp", [t], cache={"x": True}), "the cache of x cannot be True"),
        (lambda d, t: d.run("Exp", [t], cache=["x"]), r"cache cannot be \['x'\]"),
        (lambda d, t: d.launch(add, [t, t, X], cache={"w": "warm"}), "add has no input 'w'"),
        (lambda d, t: d.run("Exp", [t], auto_sync="off"), "must be True or False, not 'off'"),
    ],
)
def test_bad_arguments(call, words):
    device = Device("910b")
    with pytest.raises(InputError, match=words):
        call(device, device.put(X))
    assert device.cycles == 0
