"""`run.origin`."""

import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import on_one_core

import npusim
from npusim import TensorSpec


@npusim.kernel
def row_sums(core, x, w, y):
    """y[r] is the sum of x[r] * w. Each core takes 8 rows."""
    rows = slice(8 * core.index, 8 * core.index + 8)
    t, u = core.buffer("t", (8, 96), "float32"), core.buffer("u", 96, "float32")
    sums = core.buffer("sums", 8, "float32")
    core.copy(t, x[rows])
    core.copy(u, w)
    core.barrier()
    core.duplicate(sums, 0)
    for row in t:
        core.mul(row, row, u)
    core.reduce_sum(sums, t[:, :50])
    core.barrier()
    core.copy(y[rows], sums)


def summed(make=np.ones):
    tensors = [make(shape, "float32") for shape in ((16, 96), (96,), (24,))]
    return npusim.launch(row_sums, tensors, soc="910b", cores=2)


def inputs_of(origin):
    return {name: at.tolist() for name, at in origin.inputs.items()}


@pytest.mark.parametrize("make", [np.ones, TensorSpec])
def test_it_goes_back_through_a_reduction_to_the_elements_that_were_loaded(make):
    origin = summed(make).origin("y", 11)
    assert [step.location.source for step in origin] == [
        "core.copy(y[rows], sums)",
        "core.reduce_sum(sums, t[:, :50])",
        "core.mul(row, row, u)",
        "core.copy(u, w)",
        "core.copy(t, x[rows])",
    ]
    assert {(step.core, step.count) for step in origin} == {("vector core 1", 1)}
    assert inputs_of(origin) == {"x": [*range(11 * 96, 11 * 96 + 50)], "w": [*range(50)]}
    assert str(origin).startswith("y[11] comes from x[11, 0:50]; w[0:50]\n")
    assert all(f"{x.location.line} | {x.location.source}" in str(origin) for x in origin)


@pytest.mark.parametrize(
    ("name", "index", "words"),
    [
        ("yy", 0, "no tensor 'yy'; did you mean y"),
        ("y", 24, r"24 is outside y, which has the shape \(24,\)"),
        ("y", (1, 2), "does not fit y"),
        ("y", 1.0, "a whole number"),
        ("y", -1, r"no instruction of this run stored y\[23\]"),
        ("x", (1, 2), r"no instruction of this run stored x\[1, 2\]"),
    ],
)
def test_bad_questions(name, index, words):
    with pytest.raises(npusim.InputError, match=words):
        summed().origin(name, index)


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_a_product_comes_from_a_row_and_a_column_in_few_steps(soc):
    m, k, n = 40, 1100, 50
    a, b = np.ones((m, k), "f2"), np.ones((k, n), "f2")
    run = npusim.Device(soc).run("MatMul", [a, b])
    left, right, result = run.trace.header.tensors
    origin = run.origin(result, (33, 7))
    assert inputs_of(origin) == {left: [*range(33 * k, 34 * k)], right: [*range(7, k * n, n)]}
    assert len(origin) <= 8
    assert str(run.origin(result, 33 * n + 7)) == str(origin)


def test_it_crosses_cores_and_atomic_stores_of_a_tensor_changed_in_place():
    def body(core, x, y):
        t = core.buffer("t", 8, "float32")
        core.copy(t, x[core.index])
        core.barrier()
        core.abs(t, t)
        core.barrier()
        core.copy(x[core.index], t)
        core.sync_all()
        core.copy(t, x[1 - core.index])
        core.barrier()
        core.copy(y, t, atomic="add")

    x, y = np.ones((2, 8), "f4"), np.zeros(8, "f4")
    origin = on_one_core(body, [x, y], cores=2).origin("y", 5)
    assert inputs_of(origin) == {"x": [5, 13], "y": [5]}
    assert (origin[0].count, sorted(origin[0].cores)) == (2, ["vector core 0", "vector core 1"])


def test_where_values_choose_it_has_all_that_they_could_and_says_so():
    def body(core, x, offsets, y):
        t, at = core.buffer("t", 16, "float32"), core.buffer("at", 8, "uint32")
        out = core.buffer("out", 8, "float32")
        core.copy(t, x)
        core.copy(at, offsets)
        core.barrier()
        core.gather(out, t, at)
        core.barrier()
        core.copy(y, out)

    tensors = [np.ones(16, "f4"), np.full(8, 4 * 9, "u4"), np.zeros(8, "f4")]
    origin = on_one_core(body, tensors).origin("y", 0)
    assert inputs_of(origin)["x"] == [*range(16)]
    assert [step.name for step in origin if not step.is_exact] == ["gather"]
    assert "values choose" in str(origin)


def test_an_index_may_be_what_numpy_finds():
    x = np.ones((16, 64), np.float32)
    x[3, 5] = 2
    run = npusim.run("Exp", [x], soc="910b")
    for index in (np.argwhere(x > 1)[0], x.argmax(), np.unravel_index(x.argmax(), x.shape)):
        assert inputs_of(run.origin("y", index)) == {"x": [3 * 64 + 5]}


def test_a_sort_comes_from_all_that_it_sorts():
    def body(core, x, y):
        t, ranks = core.buffer("t", 32, "float32"), core.buffer("ranks", 32, "uint32")
        records = core.buffer("records", 64, "float32")
        core.copy(t, x)
        core.duplicate(ranks, 0)
        core.barrier()
        core.sort32(records, t, ranks)
        core.barrier()
        core.copy(y, records)

    x = np.float32([-np.inf, *range(31)])
    run = on_one_core(body, [x, np.zeros(64, "f4")], trap="both")
    assert inputs_of(run.origin("y", 0)) == {"x": [*range(32)]}


def test_it_says_where_a_scalar_may_hide_a_source():
    def body(core, x, y):
        core.set(y, 0, core.get(x, 3))

    origin = on_one_core(body, [np.ones(8, "f4"), np.zeros(8, "f4")], check="off").origin("y", 0)
    assert (len(origin), origin.inputs) == (1, {})
    assert f"scalars are not followed, and these cores read some at {origin[0].location}" in str(
        origin
    )


def test_attention_goes_through_both_kinds_of_core():
    q, k = np.ones((256, 64), "f2"), np.ones((128, 64), "f2")
    example = Path(__file__).parents[2] / "docs/examples/attention.py"
    origin = npusim.run(example, [q, k, k], soc="910b").origin("y", (200, 3))
    assert inputs_of(origin) == {
        "q": [*range(200 * 64, 201 * 64)],
        "k": [*range(k.size)],
        "v": [*range(3, k.size, 64)],
    }
    assert {step.core.split()[0] for step in origin} == {"cube", "vector"}


def test_a_run_keeps_no_input_alive_and_can_be_pickled():
    x = np.ones(64, "f4")
    run, alive = npusim.run("Add", [x, x], soc="910b"), weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
    assert inputs_of(run.origin("y", 3)) == {"x1": [3], "x2": [3]}
    with pytest.raises(npusim.InputError, match="pickled"):
        pickle.loads(pickle.dumps(run)).origin("y", 3)
