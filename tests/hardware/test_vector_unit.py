"""Start-ups, reductions and divisions, worked out by hand."""

import pytest
from support import on_one_core

from npusim import load_soc

STARTUP, ISSUE = 20, 4
ROUND = {
    "scalar": {"issue_cycles": ISSUE, "flag_issue_cycles": 0},
    "vector.banks": False,
    "vector.ops.abs.startup_cycles": STARTUP,
}


def body_cycles(body, soc):
    run = on_one_core(body, soc=soc, check="off")
    return run.cycles - run.trace.header.launch_cycles


def two_calls(order, between=lambda core: None, figures=None):
    """Each takes 64 repeats. `order` has the destination and the source of each."""

    def body(core):
        t = core.buffer("t", (4, 8192), "float16")
        core.abs(t[order[0]], t[order[1]])
        between(core)
        core.abs(t[order[2]], t[order[3]])

    return body_cycles(body, load_soc(load_soc("910b", ROUND), figures)) - ISSUE - 2 * 64


@pytest.mark.parametrize(
    ("order", "startups"),
    [((0, 1, 2, 3), 1), ((0, 1, 2, 1), 1), ((0, 1, 2, 0), 2), ((0, 1, 1, 2), 2), ((0, 1, 0, 2), 2)],
    ids=["apart", "one source", "reads the result", "overwrites the source", "one destination"],
)
def test_only_independent_start_ups_overlap(order, startups):
    assert two_calls(order) == startups * STARTUP


def test_a_barrier_or_the_chip_can_keep_them_apart():
    assert two_calls((0, 1, 2, 3), lambda core: core.barrier("V")) == 2 * STARTUP
    assert two_calls((0, 1, 2, 3), figures={"vector.overlaps_startups": False}) == 2 * STARTUP


def test_a_start_up_hides_only_from_its_issue_on():
    late = STARTUP + 64 - ISSUE - 5  # The second is issued 5 cycles before the first ends.
    assert two_calls((0, 1, 2, 3), lambda core: core.scalar_ops(late)) == 2 * STARTUP - 5


def vector_cycles(soc, call, shape, dtype, **options):
    def body(core):
        a, b = (core.buffer(name, shape, dtype) for name in "ab")
        arguments = (a[:, 0], b) if "reduce" in call else (a, b, b)
        getattr(core, call)(*arguments, **options)

    operation = on_one_core(body, soc=soc, check="off").trace.header.operations[0]
    return operation.cycles - operation.startup_cycles - operation.conflict_cycles


def test_the_maxima_of_many_wide_rows_are_folded_first():
    # On the 910B a max takes a cycle for each repeat, and a reduction takes 7.
    assert vector_cycles("910b", "reduce_max", (64, 192), "float32") == 64 * (2 + 7)
    assert vector_cycles("910b", "reduce_sum", (64, 192), "float32") == 64 * (3 + 1) * 7


def test_a_chip_without_max_reduces_wide_rows_in_two_passes():
    soc = load_soc("910b", {"vector.ops.max": False})
    assert vector_cycles(soc, "reduce_max", (64, 192), "float32") == 64 * (3 + 1) * 7


@pytest.mark.parametrize(("rows", "each_cycles"), [(1, 4), (2, 2), (8, 1)])
def test_on_registers_a_rows_sum_is_a_chain_of_adds(rows, each_cycles):
    # An add's result takes 4 cycles, and the ports allow one add and one reduction in a cycle.
    expected = rows * 15 * each_cycles + rows
    assert vector_cycles("950", "reduce_sum", (rows, 1024), "float32") == expected


@pytest.mark.parametrize(
    ("dtype", "lanes", "options", "each_cycles"),
    [
        ("float32", 64, {}, 2),
        ("float32", 64, {"exact": True}, 26),
        ("float16", 128, {"exact": True}, 52),
        ("int32", 64, {}, 50),
        ("int64", 32, {"exact": True}, 96.5),
    ],
)
def test_the_950_emulates_exact_and_integer_division(dtype, lanes, options, each_cycles):
    assert vector_cycles("950", "div", (10, lanes), dtype, **options) == 10 * each_cycles
