"""What is legal, but probably not meant."""

import numpy as np
import pytest
from support import lines_of, on_one_core

import npusim


@pytest.mark.parametrize("scratch_at", [128, 1024])
@pytest.mark.parametrize(
    "x", [np.ones((32, 32), "float32"), npusim.TensorSpec((32, 32), "float32")]
)
def test_scratch_inside_the_padding_of_a_live_mask(x, scratch_at):
    def body(core, x):
        mask = core.buffer("mask", (32, 4), "uint8")
        scratch = core.buffer("scratch", 256, "float32", at=scratch_at)
        t = core.buffer("t", x.shape, x.dtype)
        core.duplicate(t, 1)
        core.compare_scalar(mask, t, 0, "GT")
        core.duplicate(scratch, 0)
        core.select(t, mask, t, 0)

    warnings = on_one_core(body, [x], cores=3).warnings
    assert len(warnings) == (scratch_at == 128)
    for each in warnings:
        assert (each.kind, each.buffer, each.count) == ("overwritten", "mask", 3)
        assert each.elements == (128, 31 * 32 + 3)
        assert [line.split("(")[0] for line in lines_of(each)] == [
            "core.compare_scalar",
            "core.duplicate",
            "core.select",
        ]


def test_buffers_may_share_bytes_in_turn_or_as_two_views():
    def body(core):
        a, b, view = (core.buffer(name, 64, "float32", at=0) for name in ("a", "b", "view"))
        out = core.buffer("out", 64, "float32")
        for _ in range(2):
            for t in (a, b):
                core.duplicate(t, 1)
                core.add(out, t, view)

    assert on_one_core(body).warnings == []


@pytest.mark.parametrize("x", [np.ones(8, "float32"), npusim.TensorSpec(8, "float32")])
def test_an_operator_that_writes_its_input(x):
    @npusim.kernel
    def both(core, x, y):
        t = core.buffer("t", 8, x.dtype)
        core.duplicate(t, 0)
        core.barrier()
        core.copy(x, t)
        core.copy(y, t)

    @npusim.operator
    class Zero:
        inputs, outputs, dtypes, reference = ["x"], ["y"], ["float32"], None

        def launch(self, job, tiling):
            return npusim.Launch(both, cores=1)

    (warning,) = npusim.run(Zero, [x], soc="910b").warnings
    assert (warning.kind, lines_of(warning)) == ("input-written", ["core.copy(x, t)"])
    assert npusim.launch(both, [x, np.ones(8, "float32")], soc="910b", cores=1).warnings == []


@pytest.mark.parametrize(
    ("name", "dtype", "soc", "words"),
    [
        ("rsqrt", "float32", "910b", "1e-4 in float32"),
        ("reciprocal", "float16", "910b", "1e-3 in float16"),
        ("rsqrt", "float32", "950", None),
        ("sqrt", "float32", "910b", None),
    ],
)
def test_an_instruction_that_the_chip_only_estimates(name, dtype, soc, words):
    def body(core):
        t = core.buffer("t", 256, dtype)
        core.duplicate(t, 4)
        for length in (256, 256, 8):
            getattr(core, name)(t[:length], t[:length])

    warnings = on_one_core(body, soc=soc).warnings
    assert [(each.kind, each.count) for each in warnings] == [("approximate", 3)] * bool(words)
    assert all(words in each.message for each in warnings)
    assert on_one_core(body, soc=soc, check="off").warnings == []
