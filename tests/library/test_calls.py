"""Library calls from Python kernels: shapes, scratch, bad input, and what a report says."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from support import FAMILIES, fault_of, in_ub, on_one_core

from npusim import library
from npusim.base.findings import Kind
from npusim.isa.views import round_up
from npusim.library.functions import FUNCTIONS
from npusim.soc import load_soc
from npusim.ui.records import trace_record
from npusim.ui.report import run_report

FEW = settings(max_examples=20)
SHAPES = st.tuples(st.integers(1, 20), st.integers(1, 300))
CHIPS, FLOATS = st.sampled_from(FAMILIES), st.sampled_from(["float16", "float32"])


def noise(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(-4, 4, shape).astype(dtype)


def assert_near(got, exact):
    unit = 4 * np.finfo(got.dtype).eps
    np.testing.assert_allclose(got, exact, unit, unit * np.abs(exact).max())


def over_rms(x, epsilon):
    return x / np.sqrt(np.mean(x * x, 1, keepdims=True) + epsilon)


BY_ROWS = {
    "softmax": (0, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "rms_norm": (1, lambda x, gamma: over_rms(x, 1e-6) * gamma),
    "layer_norm": (2, lambda x, gamma, beta: over_rms(x - x.mean(1)[:, None], 1e-5) * gamma + beta),
}


@FEW
@pytest.mark.parametrize("name", BY_ROWS)
@given(SHAPES, FLOATS, CHIPS, st.booleans(), st.sampled_from([None, 4096]))
def test_by_rows(name, shape, dtype, soc, in_place, scratch_bytes):
    count, oracle = BY_ROWS[name]
    inputs = [noise(shape, dtype), *(noise(shape[1], dtype, seed) for seed in range(1, count + 1))]

    def body(core, dst, x, *rest):
        scratch = scratch_bytes and core.buffer("scratch", scratch_bytes, "uint8")
        getattr(library, name)(core, x if in_place else dst, x, *rest, scratch=scratch)
        if in_place:
            core.barrier("ALL")
            core.adds(dst, x, 0)

    exact = oracle(*(each.astype(float) for each in inputs))
    assert_near(in_ub(body, inputs[0], *inputs, soc=soc), exact)


@FEW
@given(SHAPES, FLOATS, CHIPS, st.sampled_from(["max", "min", "sum", "mean"]), st.integers(0, 1))
def test_reductions(shape, dtype, soc, name, axis):
    x = np.rint(noise(shape, dtype))
    exact = getattr(np, name)(x.astype(float), axis)

    def body(core, dst, src):
        getattr(library, f"reduce_{name}")(core, dst, src, axis=axis)

    assert_near(in_ub(body, exact.astype(dtype), x, soc=soc), exact)


@FEW
@given(st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40)), CHIPS, st.data())
def test_any_view_can_be_copied(shape, soc, data):
    order = data.draw(st.permutations(range(3)))
    dtype = data.draw(st.sampled_from(["int8", "float16", "int32"]))
    x = (noise(shape) * 30).astype(dtype)

    def body(core, dst, src):
        axes = [0, 1, 2]
        for at, wanted in enumerate(order):
            src = src.swapaxes(at, other := axes.index(wanted))
            axes[at], axes[other] = axes[other], axes[at]
        library.broadcast(core, dst, src)

    expected = x.transpose(order)
    np.testing.assert_array_equal(in_ub(body, expected, x, soc=soc), expected)


@pytest.mark.parametrize("table", [(), (96,), (6, 1), (6, 3), (2, 96)])
def test_quantising_there_and_back(table):
    x = noise((6, 96))
    scale = 2 ** np.rint(abs(noise(table, seed=1)))
    whole = np.kron(scale, np.ones(np.array(x.shape) // (1, 1, *table)[-2:]))
    factors = [scale] if table else []

    def there(core, dst, src, factor=scale):
        library.quantize(core, dst, src, factor, 3)

    def back(core, dst, src, factor=scale):
        library.dequantize(core, dst, src, factor, -3)

    small = in_ub(there, x.astype(np.int8), x, *factors)
    np.testing.assert_array_equal(small, np.rint(x * whole + 3))
    np.testing.assert_array_equal(in_ub(back, x, small, *factors), (small - 3) * whole)


@pytest.mark.parametrize("largest", [True, False])
def test_top_k(largest):
    x = noise((3, 544))

    def body(core, indices, src):
        values = core.buffer("values", (3, 5), "float32")
        library.top_k(core, values, indices, src, largest=largest)

    expected = np.argsort(-x if largest else x)[:, :5].astype(np.int32)
    np.testing.assert_array_equal(in_ub(body, expected, x), expected)


LANEWISE = [x for x in FUNCTIONS.values() if x.vendor.parameters and x.sized_by]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_least_scratch_is_enough_in_place_or_not(dtype):
    def body(core):
        tensors = [core.buffer(f"t{at}", 64, dtype) for at in range(5)]
        scratch = core.buffer("scratch", 4096, "uint8")
        for tensor in tensors:
            core.duplicate(tensor, 1)
        for function in LANEWISE:
            (formula,) = function.sized_by
            if dtype in function.vendor.dtypes and "U" not in function.vendor.template:
                count = sum(
                    x.kind is x.POSITIONAL_ONLY for x in function.signature.parameters.values()
                )
                room = scratch[: formula.need(np.dtype(dtype)).bytes_for_row(64)]
                function(core, *tensors[:count], scratch=room)
                if len(formula.extents) == count - 1 == 1:
                    function(core, tensors[0], tensors[0], scratch=room)

    assert on_one_core(body, soc="950").cycles


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda c, m, v: library.tanh(m, m), Kind.OPERAND, "takes the core first"),
        (lambda c, m, v: library.tanh(c, m), Kind.OPERAND, "missing a required argument"),
        (lambda c, m, v: library.tanh(c, m, m, scratch=v[:8]), Kind.OVERFLOW, "tanh needs"),
        (lambda c, m, v: library.softmax(c, v, v), Kind.OPERAND, "two axes"),
        (lambda c, m, v: library.softmax(c, m[:2], m), Kind.OPERAND, "the shape (4, 64)"),
        (lambda c, m, v: library.softmax(c, 1, m), Kind.OPERAND, "not a tensor"),
        (lambda c, m, v: library.rms_norm(c, m, m, v[:8]), Kind.OPERAND, "the shape (64,)"),
        (lambda c, m, v: library.rms_norm(c, 1, m, v), Kind.OPERAND, "not a tensor"),
        (lambda c, m, v: library.rms_norm(c, m, m, v, None), Kind.OPERAND, "None"),
        (lambda c, m, v: FUNCTIONS["layer_norm"](c, m, m, columns=99), Kind.RANGE, "no rows of 99"),
        (lambda c, m, v: FUNCTIONS["softmax"](c, m, m, columns=99), Kind.RANGE, "no rows of 99"),
        (lambda c, m, v: library.softmax(c, m, m, nz=True), Kind.OPERAND, "keyword argument 'nz'"),
        (lambda c, m, v: library.reduce_sum(c, v, m, axis=2), Kind.OPERAND, "along axis 2"),
        (lambda c, m, v: library.reduce_sum(c, v, m, axis=1), Kind.OPERAND, "the shape (4,)"),
        (lambda c, m, v: library.quantize(c, m, m, v[:7]), Kind.OPERAND, "has no element for"),
        (lambda c, m, v: library.quantize(c, m, m, None), Kind.OPERAND, "None"),
        (lambda c, m, v: library.power(c, m, m, None), Kind.OPERAND, "None"),
        (lambda c, m, v: library.top_k(c, m, m, m[:, :40]), Kind.OPERAND, "cannot fill"),
    ],
)
def test_bad_input(call, kind, words):
    def body(core):
        call(core, core.buffer("m", (4, 64), "float32"), core.buffer("v", 64, "float32"))

    finding = fault_of(body)
    assert (finding.kind, words in finding.message) == (kind, True), finding.message


def test_a_full_ub_is_told():
    def body(core):
        x = core.buffer("x", (1, 45_000), "float32")
        library.layer_norm(core, x, x)

    assert "UB has no room" in fault_of(body).message


@pytest.mark.parametrize(("name", "dtype"), [("sin", "float32"), ("ceil", "float16")])
def test_the_last_bytes_of_ub_serve_as_scratch(name, dtype):
    """Projects deal out nearly all of UB, and the vendor's functions make do with the rest."""
    x, soc = noise(200, dtype), load_soc("910b", {"memories.UB.reserved_bytes": 0})

    def body(core, dst, src):
        left_bytes = {"sin": 736, "ceil": 224}[name]
        start = max(each.address + round_up(each.nbytes, 32) for each in (dst, src))
        core.buffer("rest", soc.capacity_bytes("UB") - left_bytes - start, "uint8")
        getattr(library, name)(core, dst, src)

    assert_near(in_ub(body, x, x, soc=soc), getattr(np, name)(x.astype(float)))


def test_a_report_names_the_stand_ins():
    def body(core):
        core.duplicate(x := core.buffer("x", (2, 64), "float32"), 1)
        library.tanh(core, x, x)
        library.softmax(core, x, x)

    trace, console = on_one_core(body).trace, Console(width=200, record=True)
    console.print(run_report(trace))
    assert "softmax, tanh: timed as npusim's stand-ins" in console.export_text()
    assert trace_record(trace)["stand_ins"] == ["softmax", "tanh"]
