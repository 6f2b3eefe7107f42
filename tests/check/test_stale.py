"""What a queue's slot keeps from its last use."""

import numpy as np
import pytest
from support import fault_of, lines_of, on_one_core

import npusim


def fill_whole_then_part(core, y):
    queue = core.out_queue("q", 64, "float32", 1)
    for at, count in ((0, 64), (64, 5)):
        t = queue.alloc()
        core.duplicate(t[:count], count)
        queue.store(y[at : at + 64], t)


def test_a_slot_that_is_stored_with_stale_contents():
    y = np.zeros(128, "float32")
    (warning,) = on_one_core(fill_whole_then_part, [y]).warnings
    assert (warning.kind, warning.buffer, warning.elements) == ("undefined", "y", (69, 127))
    assert lines_of(warning) == ["queue.store(y[at : at + 64], t)", "t = queue.alloc()"]
    assert y[64:].tolist() == [5] * 5 + [64] * 59
    assert on_one_core(fill_whole_then_part, [y], check="off").warnings == []


@pytest.mark.parametrize(("stored", "elements"), [(64, [(72, 127)]), (8, [])])
def test_stale_contents_are_followed_through_arithmetic(stored, elements):
    def body(core, x, y):
        xs, ys = core.in_queue("x", 64, x.dtype, 1), core.out_queue("y", 64, x.dtype)
        for at, loaded, kept in ((0, 64, 64), (64, 8, stored)):
            a, b = xs.alloc(), ys.alloc()
            core.copy(a[:loaded], x[at : at + loaded])
            xs.enque(a)
            core.abs(b, xs.deque())
            xs.free(a)
            ys.store(y[at : at + kept], b[:kept])

    run = on_one_core(body, [np.ones(128, "float32"), np.zeros(128, "float32")])
    assert [each.elements for each in run.warnings] == elements


def test_stale_bytes_that_are_overwritten_later_are_harmless():
    def body(core, y):
        fill_whole_then_part(core, y)
        t = core.buffer("t", 64, "float32")
        core.duplicate(t, 0)
        core.barrier()
        core.copy(y[64:], t)

    assert on_one_core(body, [np.zeros(128, "float32")]).warnings == []


@pytest.mark.parametrize(("start", "elements"), [(0, []), (64, [(5, 63)])])
def test_stale_bytes_in_a_workspace_count_once_they_reach_a_result(start, elements):
    def body(core, work, y):
        fill_whole_then_part(core, work)
        t = core.buffer("t", 64, "float32")
        core.barrier()
        core.copy(t, work[start : start + 64])
        core.barrier()
        core.copy(y, t)

    run = on_one_core(body, [npusim.Workspace(128, "float32"), np.zeros(64, "float32")])
    assert [each.elements for each in run.warnings] == elements
    assert all(lines_of(each)[1] == "t = queue.alloc()" for each in run.warnings)


def test_bytes_that_no_use_wrote_are_a_fault_and_no_warning():
    def body(core, y):
        queue = core.out_queue("q", 8, "float32", 1)
        for at in (0, 8):
            t = queue.alloc()
            core.duplicate(t[:5], 1)
            queue.store(y[at : at + 8], t)

    run = on_one_core(body, [np.zeros(16, "float32")], check="warn")
    assert ([each.kind for each in run.findings], run.warnings) == (["undefined"], [])


def test_a_gather_may_use_stale_offsets():
    def body(core):
        queue, t = core.out_queue("q", 8, "uint32", 1), core.buffer("t", 16, "float32")
        core.duplicate(t, 1)
        offsets = queue.alloc()
        core.duplicate(offsets, 4)
        queue.free(offsets)
        core.gather(t[:8], t[8:], queue.alloc())

    assert on_one_core(body).findings == []


def test_interleaved_stores_in_a_workspace_keep_their_own_origins():
    def body(core, work, y):
        a, b = (core.buffer(name, (2, 8), "float32") for name in "ab")
        core.copy(work[:, :8], a)
        core.copy(work[:, 8:], b)
        core.barrier()
        core.copy(b, work[:, :8])
        core.barrier()
        core.copy(y, b)

    finding = fault_of(body, [npusim.Workspace((2, 16), "float32"), np.zeros((2, 8), "float32")])
    assert lines_of(finding) == ["core.copy(y, b)", "core.copy(work[:, :8], a)"]
