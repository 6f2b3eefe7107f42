"""A register function in batches, against the same steps run whole and one at a time."""

import ml_dtypes
import numpy as np
import pytest

from npusim.base.findings import Location
from npusim.isa import formats
from npusim.isa.opcodes import REGISTER_OPCODES
from npusim.isa.registers.moving import Moving
from npusim.isa.registers.planning import Batch, Plan, Setting
from npusim.isa.registers.running import Run
from npusim.isa.registers.steps import FIRST_VALUE, MASK, Form, Register, Step
from npusim.isa.views import Buffer
from npusim.soc import Memory, RoundMode, load_soc

SOC = load_soc("950")
BUFFER = Buffer("all", Memory.UB, 0, 4096)
SETTING = Setting(SOC, lambda _: BUFFER, lambda site, label: Location("kernel", site, "", label))
U8, U16, U32 = (Register(np.dtype(f"u{size}")) for size in (1, 2, 4))
FORMS = [
    *(Form("load", (U16,), (), (way,)) for way in ("NORM", "NORM", "UNPACK_B16", "E2B_B16")),
    Form("load", (U16, U16), (), ("DINTLV_B16",)),
    Form("load_strided", (U16,), (MASK,)),
    *(Form("store", (), (U8, MASK), (way,)) for way in ("NORM", "NORM_B32", "PACK_B32")),
    Form("store", (), (U16,), ("FIRST_ELEMENT_B16",)),
    Form("store_strided", (), (U32, MASK)),
    Form("store_unaligned", (), (U8,)),
    Form("gather", (U16,), (U16, MASK)),
    Form("scatter", (), (U16, U16, MASK)),
    *(Form(name, (x,), (x, x, MASK)) for name in ("add", "max", "select") for x in (U8, U32)),
    Form("cast", (U16,), (U32, MASK), ("none", "saturate")),
    Form("cast", (U32,), (U8, MASK), ("none", "first=3")),
    Form("compare", (MASK,), (U32, U32, MASK), ("LT",)),
    Form("reduce", (U32,), (U32, MASK), ("sum",)),
    Form("interleave", (U16, U16), (U16, U16)),
    *(Form("mask", (MASK,), (), (f"size={size}", "step=1")) for size in (1, 4)),
    Form("barrier", (), (), ("store", "load")),
]
COUNTS = {"gather": [2], "scatter": [2], "load_strided": [0, 2], "store_strided": [1, 2]}


def random_steps(generator):
    """They crowd into a few addresses, and mostly read the latest values."""
    steps, made = [], {True: [], False: []}

    def add(form, sources=(), address=0, count=0):
        result = FIRST_VALUE + sum(map(len, made.values()))
        steps.append(Step(form, 0, result, tuple(sources), address, count))
        for at, kind in enumerate(form.results):
            made[kind == MASK].append(result + at)
        return result

    add(FORMS[0])
    every_lane = add(Form("mask", (MASK,), (), ("size=1", "step=1")), count=256)
    for form in (FORMS[at] for at in generator.integers(len(FORMS), size=40)):
        sources = [int(generator.choice(made[kind == MASK][-4:])) for kind in form.sources]
        if form.opcode in ("gather", "scatter"):
            small = add(Form("cast", (U16,), (U8, MASK), ("none",)), [sources[-2], every_lane])
            sources[-2] = small
        count = generator.choice(COUNTS.get(form.opcode, [1, 5, 37, 256]))
        add(form, sources, 96 * int(generator.integers(12)), int(count))
    return steps


def one_at_a_time(steps):
    """No load is cut short, and nothing is reordered."""
    plan = Plan(SETTING, steps)
    plan.batches = []
    for step in steps:
        opcode = REGISTER_OPCODES[step.form.opcode]
        if step.form.opcode != "barrier":
            moved = plan._moved(step, opcode, None, 256) if isinstance(opcode, Moving) else None
            plan.batches.append(Batch(step.form, moved, [step]))
    return plan


def test_batches_give_the_same_bytes_and_the_same_undefined_ones():
    for seed in range(100):
        generator = np.random.default_rng(seed)
        steps, start = random_steps(generator), generator.integers(256, size=4096, dtype=np.uint8)
        undefined = (generator.random(4096) < 0.002) * np.uint8(0xFF)
        ends = []
        for plan in (Plan(SETTING, steps), one_at_a_time(steps)):
            ends.append((start.copy(), undefined.copy()))
            Run(plan, np.zeros(1, np.int64), *ends[-1])
        (values, shadow), (right_values, right_shadow) = ends
        np.testing.assert_array_equal(values, right_values, f"seed {seed}")
        np.testing.assert_array_equal(shadow, right_shadow, f"seed {seed}")


def test_the_turns_of_a_scatter_still_run_together():
    load, scatter = FORMS[0], Form("scatter", (), (U16, U16, MASK))
    steps = [Step(Form("mask", (MASK,), (), ("size=1", "step=1")), 0, 2, (), 0, 256)]
    for value in range(3, 9):
        steps += [Step(load, 0, value, ()), Step(scatter, 0, value + 1, (value, value, 2), 512, 2)]
    assert len(Plan(SETTING, steps).batches) == 3


def test_float4_rounds_as_ml_dtypes_does():
    values = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16)
    values = values[~np.isnan(values.astype(np.float32))]
    codes = formats.nibbles(formats.ENCODERS["float4_e2m1"](values, RoundMode.RINT, False))
    np.testing.assert_array_equal(codes, values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("int4", "int16"), ("float4_e1m2", "f4"), ("hifloat8", "f4"), ("float8_e8m0", "f4")],
)
def test_every_code_survives_a_cast_there_and_back(name, dtype):
    stored, coded = np.arange(256, dtype=np.uint8), formats.FORMATS[name]
    with np.errstate(all="ignore"):
        values = coded.value(SOC, coded.codes(stored)).astype(dtype)
        back = formats.ENCODERS[name](values, RoundMode.ROUND, False)
    np.testing.assert_array_equal(back, stored)
