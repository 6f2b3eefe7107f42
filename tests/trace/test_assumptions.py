"""A report says where its time rests on figures that nobody has measured."""

import numpy as np
import pytest
from support import add, cli, on_one_core

import npusim
from npusim.ui.records import trace_record
from npusim.ui.report import assumptions_note


def missing(core, x):
    for line in range(20):
        core.get(x, 16 * line)


def meeting(core, x):
    for _ in range(10):
        core.sync_all()


def adding_up(core, x):
    t = core.buffer("t", 8192, x.dtype)
    core.duplicate(t, 1)
    core.barrier()
    core.copy(x, t, atomic="add")


def traced(body, soc="910b"):
    return on_one_core(body, [np.zeros(8192, np.float32)], soc).trace


@pytest.mark.parametrize(
    ("body", "key", "cycles"),
    [
        (missing, "scalar.gm_access_cycles", 20 * 300),
        (meeting, "sync.cross_core_cycles", 10 * 200),
        (adding_up, "atomic stores, timed as plain ones", 4 * 8192 // 64),
    ],
)
def test_a_guess_on_the_critical_path_is_named_with_its_cycles(body, key, cycles, tmp_path):
    traced(body).save(tmp_path / "run.npz")
    trace = npusim.Trace.load(tmp_path / "run.npz")
    assert trace_record(trace)["assumed_cycles"] == {key: cycles}
    assert f"{key} ({cycles / trace.cycles:.0%})" in assumptions_note(trace._study)


def test_further_waves_of_blocks_are_a_guess_where_none_was_measured(capsys, tmp_path):
    idle = npusim.kernel(lambda core, x: core.scalar_ops(1))
    soc = npusim.load_soc("910b", {"clock_mhz": 1000})
    trace = npusim.launch(
        idle, [np.zeros(8, np.float32)], soc=soc, cores=10 * soc.cores.vector
    ).trace
    assert trace_record(trace)["assumed_cycles"] == {"launch.block_us": 9 * 650}
    trace.save(tmp_path / "run.npz")
    assert "guesses: launch.block_us" in cli(capsys, "show", tmp_path / "run.npz")[1]


def test_a_figure_of_the_users_own_is_no_guess():
    soc = npusim.load_soc("910b", {"scalar.gm_access_cycles": 300})
    assert not assumptions_note(traced(missing, soc)._study)


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_nothing_is_said_of_a_kernel_like_the_measured_ones(soc):
    run = npusim.launch(add, [npusim.TensorSpec(1 << 22, "float16")] * 3, soc=soc)
    assert not assumptions_note(run.trace._study)


def test_a_chip_that_is_all_guesses_says_so_once():
    trace = traced(missing, "kirin")
    assert "assumed" in trace.header.chip.caveat
    assert not assumptions_note(trace._study)
