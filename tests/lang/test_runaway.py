"""Loops that cannot end within the limit are stopped long before it; others are left alone."""

from contextlib import suppress

import numpy as np
import pytest
from support import fault_of, lines_of, on_one_core

import npusim

LIMIT = 100_000
ROUNDS = 15_000  # Long enough for a verdict.
X = npusim.TensorSpec(64, "float32")


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", str(LIMIT))


def for_ever(call, core, x):
    while True:
        call()


def never_advances(call, core, x):
    at = 0
    while at < x.size:
        for _ in range(3):
            call()


def steps_over_its_end(call, core, x):
    t, at = core.buffer("t", 8, x.dtype), 0
    while at != 60:
        part = x[at : at + 8]
        core.copy(t[: part.size], part)
        at += 8
        call(issues=False)


def rounds_its_step_to_nothing(call, core, x):
    for _ in range(2):
        left = 60
        while left > 0:
            call()
            left -= min(left, 16) // 8 * 8


def steps_over_its_break(call, core, x):
    at = 0
    while True:
        call()
        at += 8
        if at == 60:
            break


def reaches_its_break(call, core, x):
    at = 0
    while True:
        if at == ROUNDS:
            return
        call()
        at += 1


def skips_a_step_once(call, core, x):
    at, rounds = 0, iter(range(ROUNDS + 1))
    while at != 2 * ROUNDS + 1:
        call()
        at += 1
        if next(rounds) == ROUNDS:
            continue
        at += 1


def counts_too_far(call, core, x):
    for _ in range(x.size**3):
        call()


def walks_a_long_list(call, core, x):
    jobs = [(slice(at, at + 1), "any") for at in range(1000)]
    for _part, _name in jobs:
        for _ in range(300):
            call()


def takes_turns(call, core, x):
    for _ in range(core.index, 5 * LIMIT, core.count):
        call()


def has_tiny_tiles(call, core, x):
    for _ in core.tiles(LIMIT, 1):
        call()
        call()


def zips_an_endless_generator(call, core, x):
    def endless():
        while True:
            yield call()

    for _ in zip(range(ROUNDS), endless(), strict=False):
        pass


def ends(call, core, x):
    count = 0
    while count != ROUNDS:
        call()
        count += 1


def breaks(call, core, x):
    rounds = iter(range(ROUNDS))
    while True:
        call()
        if next(rounds, None) is None:
            break


def has_a_long_round(call, core, x):
    passes = 0
    while passes < 1:
        for _ in range(ROUNDS):
            call()
        passes += 1


def restarts(call, core, x):
    for _ in range(ROUNDS):
        left = 1
        while left > 0:
            call()
            left -= 1


def is_ended_by_data(call, core, x):
    t, going = core.buffer("t", 8, "int32"), 1
    core.set(t, 0, 0)
    while going != 0:
        call(issues=False)
        core.set(t, 0, core.get(t, 0) + 1)
        going = int(core.get(t, 0) < ROUNDS // 3)


def is_ended_by_an_exception(call, core, x):
    rounds = iter(range(ROUNDS))
    try:
        while True:
            call(issues=next(rounds) >= 0)
    except StopIteration:
        pass


def leaves_its_tiles_early(call, core, x):
    for part in core.tiles(LIMIT**2, 1):
        call()
        if part.start == ROUNDS:
            break


def skips_most_tiles(call, core, x):
    for part in core.tiles(LIMIT // 4, 1):
        for _ in range(10 if part.start % 50 else 0):
            call(issues=part.start < 1000)


def suppresses_its_exception(call, core, x):
    rounds = iter(range(ROUNDS))
    with suppress(StopIteration):
        while True:
            call(issues=next(rounds) >= 0)


def carries(call, core, x):
    row = column = 0
    while row < 1:
        call()
        column += 1
        if column == ROUNDS:
            row, column = row + 1, 0


def wraps_round(call, core, x):
    at = 1
    while at != 0:
        call()
        at = (at + 1) % ROUNDS


def empties_a_list(call, core, x):
    jobs = [True] * ROUNDS
    while jobs:
        call(issues=jobs.pop())


def is_ended_by_a_helper(call, core, x):
    left = ROUNDS

    def step():
        nonlocal left
        left -= 1
        call()

    while left:
        step()


def idles_in_later_rounds(call, core, x):
    for at in range(3 * LIMIT):
        if at < ROUNDS:
            call()


def idles_in_later_tiles(call, core, x):
    for part in core.tiles(3 * LIMIT, 1):
        if part.start < ROUNDS:
            call()


def has_ever_shorter_rounds(call, core, x):
    for at in range(1, LIMIT):
        for _ in range(2000 // at):
            call()


def counted(loop, calls):
    def body(core, x):
        def call(issues=True):
            calls.append(None)
            if issues:
                core.scalar_ops(1)

        loop(call, core, x)

    return body


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        (for_ever, "while True:"),
        (never_advances, "while at < x.size:"),
        (steps_over_its_end, "while at != 60:"),
        (rounds_its_step_to_nothing, "while left > 0:"),
        (steps_over_its_break, "while True:"),
        (counts_too_far, "262,144 rounds"),
        (walks_a_long_list, "1,000 rounds"),
        (has_tiny_tiles, "100,000 tiles need at least 200,000 instructions"),
    ],
)
def test_a_runaway_loop_is_stopped_early(loop, words):
    calls = []
    finding = fault_of(counted(loop, calls), [X])
    assert (finding.kind, words in str(finding)) == ("limit", True)
    assert len(calls) < LIMIT / 5


@pytest.mark.parametrize(("loop", "cores"), [(has_tiny_tiles, 1000), (takes_turns, 10)])
def test_the_rounds_of_all_cores_count(loop, cores):
    calls = []
    assert fault_of(counted(loop, calls), [X], cores=cores).kind == "limit"
    assert len(calls) < LIMIT / 5


@pytest.mark.parametrize(
    "loop",
    [
        ends,
        zips_an_endless_generator,
        breaks,
        reaches_its_break,
        skips_a_step_once,
        has_a_long_round,
        restarts,
        is_ended_by_data,
        is_ended_by_an_exception,
        leaves_its_tiles_early,
        skips_most_tiles,
        suppresses_its_exception,
        carries,
        wraps_round,
        empties_a_list,
        is_ended_by_a_helper,
        idles_in_later_rounds,
        idles_in_later_tiles,
        has_ever_shorter_rounds,
    ],
)
def test_a_long_loop_that_ends_is_left_alone(loop):
    calls = []
    on_one_core(counted(loop, calls), [np.zeros(64, "float32")], check="off")
    assert len(calls) >= ROUNDS // 3


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "tiling"),
    [
        ("Add", 2, {}, {"tile": 1}),
        ("TensorMove", 1, {}, {"tile": 1}),
        ("Softmax", 1, {}, {"tile_rows": 1, "tile_columns": 16}),
        (
            "SplitV",
            1,
            {"size_splits": [256, -1], "split_dim": 1, "num_split": 2},
            {"tile_bytes": 32},
        ),
    ],
)
def test_an_operator_with_tiny_tiles_is_stopped_early(op, inputs, attrs, tiling):
    x = npusim.TensorSpec((8192, 512), "float16")
    with pytest.raises(npusim.KernelError, match="at their pace so far"):
        npusim.run(op, [x] * inputs, attrs, soc="910b", tiling=tiling)


@pytest.mark.parametrize("slow_target", ["y", "scratch"])
def test_an_operator_may_start_slowly(slow_target):
    @npusim.kernel
    def fill(core, x, y, scratch):
        t = core.buffer("t", 8192, y.dtype)
        target, slow_stores = (y, 2000) if slow_target == "y" else (scratch, ROUNDS)
        for at in range(slow_stores):
            core.copy(target[at : at + 1], t[:1])
        for part in core.tiles(y.size, t.size):
            core.copy(y[part], t)

    @npusim.operator
    class Fill:
        inputs, outputs, dtypes, reference = ["x"], ["y"], ["float32"], np.copy

        def launch(self, job, tiling):
            return npusim.Launch(fill, 1, extras=[npusim.Workspace(ROUNDS, "float32")])

    assert npusim.run(Fill, [npusim.TensorSpec(2**20, "float32")], soc="910b", check="off").cycles


def test_calls_on_no_elements_meet_the_limit(monkeypatch):
    def body(core, x):
        t = core.buffer("t", 8, x.dtype)
        for _ in iter(int, 1):
            core.abs(t[:0], t[:0])

    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "100")
    finding = fault_of(body, [X])
    assert (finding.kind, lines_of(finding)) == ("limit", ["core.abs(t[:0], t[:0])"])
