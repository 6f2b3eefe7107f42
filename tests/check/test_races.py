"""The race analysis against a slow one that is plainly correct."""

import random
from dataclasses import replace

import numpy as np
import pytest
from slow_races import racing_rows

import npusim
from npusim import TensorSpec, load_soc
from npusim.check import find_races
from npusim.isa.control import scalar_ops
from npusim.isa.instruction import Role
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import builtin_operators
from npusim.ops.running import plan_job
from npusim.ops.samples import complete_inputs
from npusim.ops.simulation import execute_launch, unchecked_program
from npusim.runtime.card import Card
from npusim.runtime.checking import Checks

PIPES = ("S", "V", "MTE2", "MTE3")


@npusim.kernel
def random_program(core, x, *, seed):
    together, own = random.Random(seed), random.Random(seed * 7 + core.index + 1)
    t = core.buffer("t", (4, 16), x.dtype)
    raised = []

    def step():
        rows, columns = own.randint(1, 2), own.randint(1, 8)
        near, other = (
            t[own.randint(0, 2) :, 8 * own.randint(0, 1) :][:rows, :columns] for _ in "ab"
        )
        far = x[own.randint(0, 6) :, own.randint(0, 16) :][:rows, :columns]
        event = "_".join(own.sample(PIPES, 2))
        match own.randrange(13):
            case 0 | 1:
                core.copy(near, far)
            case 2 | 3:
                core.copy(far, near, atomic=own.choice([None, "add", "max"]))
            case 4:
                core.abs(near[0], other[0])
            case 5:
                core.get(own.choice([near, far]), 0)
            case 6:
                core.set(own.choice([near, far]), 0, 1)
            case 7:
                core.barrier(own.choice(["V", "MTE2", "MTE3", "ALL"]))
            case 8 | 9 if event not in raised:
                core.set_flag(event, 0)
                raised.append(event)
            case 10 | 11 if raised:
                core.wait_flag(raised.pop(own.randrange(len(raised))), 0)
            case _:
                core.set_flag(event, 1)
                core.wait_flag(event, 1)

    for _ in range(together.randint(1, 3)):
        for _ in range(own.randint(0, 14 // core.count)):
            step()
        kind = together.randrange(4)
        if kind == 2:
            core.sync_all()
        elif kind < 2:
            core.cross_core_set_flag(kind, own.choice(PIPES[1:]), mode=kind)
            step()
            core.cross_core_wait_flag(kind)


def lines(program, rows):
    return frozenset(program.sites[program.site[row]].line for row in rows)


@pytest.mark.parametrize("auto_sync", [True, False])
def test_random_programs_get_the_same_verdicts(auto_sync):
    verdicts, checks = [], Checks("off", auto_sync)
    for seed in range(400):
        plan = npusim.Launch(random_program, 1 + seed % 3, {"seed": seed})
        tensors = [TensorSpec((8, 24), "float32")]
        program = execute_launch(plan, tensors, Card(load_soc("910b")), checks).program
        races, findings = racing_rows(program), find_races(program)
        assert bool(findings) == bool(races), seed
        reported = {frozenset(place.line for place in each.locations) for each in findings}
        assert reported <= {lines(program, pair) for pair in races}, seed
        verdicts.append(bool(races))
    assert 0.25 < np.mean(verdicts) < 0.75


# Small problems and tilings that still go round their loops more often than they have buffers.
IMAGE, RESIZE = {"x": ((1, 2, 40, 40), "float16")}, {"output_size": [33, 50]}
SPLIT = {"size_splits": [2, 1, 300], "split_dim": 1, "num_split": 3}
MATRICES = {"x1": ((32, 96), "float16"), "x2": ((96, 48), "float16")}
BASES = {"base_m": 16, "base_n": 16, "base_k": 16, "steps_a": 2, "steps_b": 3}
PROBLEMS = [
    ("IsClose", {"x1": ((5, 700), "float16"), "x2": ((700,), "float16")}, {}, {"tile": 512}),
    ("Pow2ScaleThenCast", {"input": (3000, "float32")}, {"to": "FLOAT8_143"}, {"tile": 512}),
    ("IFMR", {"data": (3000, "float16")}, {"search_step": 0.3}, {"tile": 512, "cores": 2}),
    ("SplitV", {"x": ((40, 303), "int16")}, SPLIT, {"strategy": "repack", "tile_bytes": 4096}),
    ("UpsampleBicubic2dAA", IMAGE, RESIZE, {"strategy": "cube"}),
    ("UpsampleBicubic2dAA", IMAGE, {"output_size": [9, 10]}, {"strategy": "vector"}),
    ("MatMul", MATRICES, {}, BASES),
    ("Softmax", {"x": ((9, 70), "float32")}, {}, {"tile_rows": 2}),
    ("RmsNorm", {"x": ((9, 70), "float16")}, {}, {"tile_rows": 2}),
    ("TensorMove", {"x": (3000, "float16")}, {}, {"tile": 512}),
]


def without_pair(program, wait_row):
    instruction = program.instruction.copy()
    instruction[[wait_row, program.argument[wait_row]]] = len(program.instructions)
    nothing = scalar_ops(program.soc, 0)
    return replace(program, instructions=[*program.instructions, nothing], instruction=instruction)


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "tiling"), PROBLEMS, ids=[p[0] for p in PROBLEMS]
)
def test_every_dropped_flag_that_races_is_reported(name, shapes, attrs, tiling):
    op = builtin_operators()[name]
    given = {key: TensorSpec(*spec) for key, spec in shapes.items()}
    job = make_job(op, *complete_inputs(op, given, attrs), load_soc("910b"), unregistered=True)
    chosen = choose_tiling(op, job, {"cores": 1, **tiling})._chosen
    program = unchecked_program(*plan_job(op, job, chosen), job.soc)
    assert not racing_rows(program)
    assert not find_races(program)
    steps = [program.instructions[number] for number in program.instruction]
    races = 0
    for row in [row for row, step in enumerate(steps) if step.role is Role.WAIT]:
        mutant = without_pair(program, row)
        is_racy = bool(racing_rows(mutant))
        assert bool(find_races(mutant)) == is_racy, row
        races += is_racy
    assert races >= 4
