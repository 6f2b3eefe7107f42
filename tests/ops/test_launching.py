import numpy as np
import pytest
from support import add

import npusim
from npusim import InputError, TensorSpec

X = np.arange(600, dtype=np.float32).reshape(20, 30)


@npusim.kernel
def add_flat(core, x, y, z):
    add(core, *(each.reshape(-1) for each in (x, y, z)), tile=64)


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda a: a.astype(">f4"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrays_as_people_have_them(form):
    z = form(np.zeros_like(X))
    run = npusim.launch(add_flat, [form(X), read_only(form(X + 1)), z], soc="910b", cores=3)
    np.testing.assert_array_equal(z, 2 * X + 1)
    assert run.outputs[0] is z


def test_one_array_may_be_read_twice_but_not_also_written():
    x, z = X.copy(), np.zeros_like(X)
    npusim.launch(add_flat, [x, x, z], soc="kirin")
    np.testing.assert_array_equal(z, 2 * X)
    with pytest.raises(InputError, match="writes 'z', whose array overlaps that of 'x'"):
        npusim.launch(add_flat, [x, z, x[:]], soc="kirin")
    np.testing.assert_array_equal(x, X)


def test_an_array_is_left_alone_by_a_timing_only_run():
    z = np.zeros_like(X)
    run = npusim.launch(add_flat, [TensorSpec(X.shape, X.dtype), X, z], soc="kirin")
    assert not z.any()
    assert run.outputs == [TensorSpec(X.shape, X.dtype)]


def test_the_run_reports_time_at_the_chips_clock():
    run = npusim.launch(add, [TensorSpec(4096, "float16")] * 3, soc="910b")
    assert len(run.trace.header.cores) == 48
    assert (run.trace.cycles, run.time_us) == (run.cycles, run.cycles / 1850)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"params": {"tiel": 4}}, "no parameter 'tiel'; did you mean tile"),
        ({"cores": 0}, "at least 1"),
        ({"cores": 10**9}, "NPUSIM_MAX_BLOCKS"),
        ({"cache": "hot"}, "choose from cold, warm"),
        ({"check": "warning"}, "did you mean warn"),
        ({"tensors": [X[0], X[1]]}, "2 tensors and these params do not fit add"),
        ({"tensors": X}, "must be a list"),
        ({"kernel": add_flat, "tensors": [X, X, read_only(X.copy())]}, "'z', which is read-only"),
        ({"tensors": [TensorSpec(2**40, "int8")] * 3}, "but Ascend910B1 has"),
        ({"tensors": [np.broadcast_to(X[0, 0], 2**30)] * 3}, "For timing only"),
        ({"kernel": add.function}, "decorate it with @npusim.kernel"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"kernel": add, "tensors": [TensorSpec(64, "float16")] * 3, "soc": "910b"}
    with pytest.raises(InputError, match=message):
        npusim.launch(**arguments | change)
