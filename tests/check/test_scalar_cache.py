"""The scalar unit's cache of global memory."""

import random
from dataclasses import replace

import numpy as np
import pytest
from support import fault_of, lines_of, on_one_core

import npusim
from npusim.isa.instruction import Caching

LINE = 16  # Elements of int32.


def ints(count):
    return np.zeros(count, "int32")


def fill(core, y, value=1):
    t = core.buffer("t", y.size, y.dtype)
    core.duplicate(t, value)
    core.barrier()
    core.copy(y, t)
    core.barrier()


def store(core, y, index, value, caching=Caching.KEEPS):
    """A store with no flush, which only Ascend C can make."""
    core.set(y, index, value)
    stream = core._stream
    flushing = stream.recorder.instructions[stream.cells[-3]]
    stream.cells[-3] = stream.recorder.add(replace(flushing, caching=caching))


@pytest.mark.parametrize(
    "flush", [lambda core, y: core.flush_cache(y[9]), lambda core, _: core.flush_cache()]
)
def test_a_stale_line_is_written_back_over_a_copy(flush):
    def body(core, y, *, fixed=False):
        core.get(y, 15)
        fill(core, y[:8])
        if fixed:
            flush(core, y)
        core.set(y, 0, 7)

    finding = fault_of(body, [ints(LINE)])
    assert (finding.kind, finding.buffer, finding.elements) == ("cache-line", "y", (1, 7))
    assert lines_of(finding) == ["core.get(y, 15)", "core.copy(y, t)", "core.set(y, 0, 7)"]
    assert on_one_core(body, [ints(LINE)], params={"fixed": True}).warnings == []


@pytest.mark.parametrize("reader", [0, 1])
def test_a_neighbour_that_was_cached_by_the_way_is_stale(reader):
    def body(core, y):
        if core.index == reader:
            core.get(y, 15)
        else:
            fill(core, y[:8])
        core.sync_all()
        if core.index == reader:
            core.get(y, 3)

    finding = fault_of(body, [npusim.TensorSpec(LINE, "int32")], cores=2)
    assert (finding.kind, finding.elements) == ("cache-line", (3, 3))
    assert finding.cores[0] == finding.cores[2] == f"vector core {reader}"


def test_a_strided_copy_spoils_only_the_lines_that_it_touches():
    def body(core, y, *, at):
        core.get(y, at)
        t = core.buffer("t", (4, 2), y.dtype)
        core.duplicate(t, 1)
        core.barrier()
        core.copy(y.reshape(4, -1)[:, 15:17], t)
        core.get(y, at)

    for at in range(32, 64):
        run = on_one_core(body, [ints(128)], params={"at": at}, check="warn")
        assert len(run.findings) == (at in (47, 48))


def test_a_line_that_may_have_been_evicted_is_only_a_warning():
    def body(core, y):
        for at in range(0, y.size, LINE):
            core.get(y, at)
        fill(core, y[:8])
        core.get(y, 0)

    assert fault_of(body, [ints(256 * LINE)]).kind == "cache-line"
    (warning,) = on_one_core(body, [ints(257 * LINE)]).warnings
    assert "unless it was evicted" in warning.message


@pytest.mark.parametrize(("flushed", "count"), [(None, 2), (0, 1), (LINE, 1), (..., 0)])
def test_a_store_that_is_never_flushed_is_a_warning(flushed, count):
    def body(core, y):
        for at in (0, 1, LINE):
            store(core, y, at, 5)
        if flushed is not None:
            core.flush_cache(None if flushed is ... else y[flushed])

    warnings = on_one_core(body, [ints(2 * LINE)]).warnings
    assert sum(each.count for each in warnings) == count
    assert all("never flushed" in each.message for each in warnings)


@pytest.mark.parametrize("in_time", [True, False])
def test_a_flush_must_come_before_the_other_core_is_told(in_time):
    def body(core, y):
        if core.index == 0:
            store(core, y, 0, 5)
            if in_time:
                core.flush_cache(y)
        core.sync_all()
        if core.index == 0:
            core.flush_cache(y)
        else:
            core.get(y, 0)

    warnings = on_one_core(body, [ints(LINE)], cores=2).warnings
    assert ["a later read may miss it" in each.message for each in warnings] == [True] * (
        not in_time
    )


def test_stores_round_the_cache_may_share_a_line():
    def body(core, y):
        store(core, y, core.index, 5, Caching.NONE)

    assert on_one_core(body, [ints(LINE)], cores=4).warnings == []


def test_only_global_memory_is_flushed():
    assert fault_of(lambda core: core.flush_cache(core.buffer("t", 8, "int32"))).kind == "operand"


def goes_wrong(steps, cores):
    """Plays the steps on real write-back caches, and says whether they ever show."""
    truth, memory = [0] * 2 * LINE, [0] * 2 * LINE
    caches, dirty = [{} for _ in range(cores)], set()

    def flush(core, line):
        values = caches[core].pop(line, None)
        if (core, line) in dirty:
            dirty.remove((core, line))
            memory[line * LINE : (line + 1) * LINE] = values
            return values != truth[line * LINE : (line + 1) * LINE]
        return False

    for value, (core, action, at) in enumerate(steps, 1):
        line, place = divmod(at, LINE)
        if action == "copy":
            truth[at : at + 3] = memory[at : at + 3] = [value] * 3
        elif action != "flush":
            held = caches[core].setdefault(line, memory[line * LINE : (line + 1) * LINE])
            if action == "get" and held[place] != truth[at]:
                return True
            if action != "get":
                held[place] = truth[at] = value
                dirty.add((core, line))
        if action in ("flush", "set") and flush(core, line):
            return True
    return any(flush(*each) for each in sorted(dirty))


@pytest.mark.parametrize("has_bare_stores", [False, True])
def test_random_programs_agree_with_real_caches(has_bare_stores):
    def body(core, y, *, steps):
        for owner, action, at in steps:
            if owner == core.index:
                calls[action](core, y, at)
            core.sync_all()

    calls = {
        "get": lambda core, y, at: core.get(y, at),
        "set": lambda core, y, at: core.set(y, at, 1),
        "copy": lambda core, y, at: fill(core, y[at : at + 3]),
        "flush": lambda core, y, at: core.flush_cache(y[at]),
        "store": lambda core, y, at: store(core, y, at, 1),
    }
    actions, verdicts = ["get", *list(calls)[: 4 + has_bare_stores]], []
    for seed in range(150):
        choice = random.Random(seed).choice
        steps = [(choice([0, 1]), choice(actions), choice([0, 1, 14, 16])) for _ in range(9)]
        y = npusim.TensorSpec(2 * LINE, "int32")
        run = on_one_core(body, [y], cores=2, params={"steps": steps}, check="warn")
        verdicts.append(goes_wrong(steps, 2))
        warnings = [each for each in run.warnings if "never" not in each.message]
        assert bool(run.findings) <= verdicts[-1] <= bool(run.findings or warnings), str(steps)
        assert has_bare_stores or not run.warnings
    assert 0.25 < np.mean(verdicts) < 0.8
