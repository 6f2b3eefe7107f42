import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, chips, cli, draw_tiling, specs

import npusim
from npusim import InputError

OP = "Pow2ScaleThenCast"
FORMATS = {"FLOAT8_143": ml_dtypes.float8_e4m3fnuz, "FLOAT8_152": ml_dtypes.float8_e5m2fnuz}


def check(x, scale, to, soc, tiling=None):
    run = npusim.run(OP, [x, scale], {"to": to}, soc=soc, tiling=tiling)
    with np.errstate(all="ignore"):
        expected = np.asarray(x.astype(np.float32) * 2.0 ** scale.item()).astype(FORMATS[to])
    assert run.outputs[0].dtype == expected.dtype
    np.testing.assert_array_equal(run.outputs[0].view("u1"), expected.view("u1"), strict=True)
    return run


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("scale", [-32, -12, 0, 31])
def test_every_float16(scale, to, soc):
    check(
        np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.int8(scale), to, soc, {"cores": 1}
    )


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("to", FORMATS)
def test_float32_on_and_beside_every_tie(to, soc):
    """A tie has at most four bits of mantissa, so its low 19 bits are 0."""
    bits = (np.arange(1 << 13, dtype=np.int64) << 19)[:, None] + [-1, 0, 1]
    check(bits.astype(np.uint32).view(np.float32), np.int32(-3), to, soc, {"cores": 1})


@given(
    st.data(),
    st.sampled_from([(), (1,), (33,), (7, 1001), (2, 1, 3, 1, 2, 1, 3, 1, 50)]),
    st.integers(-32, 31),
    st.sampled_from(list(FORMATS)),
    st.sampled_from(FAMILIES).flatmap(chips),
    st.sampled_from([-18, -8, 0, 7, 15]),
)
def test_any_shape_scale_chip_and_tiling(data, shape, scale, to, soc, exponent):
    """The exponents put the results around each format's least and greatest value."""
    normal = np.random.default_rng(0).standard_normal(shape)
    x = np.asarray(normal * 2.0 ** (exponent - scale), np.float32)
    inputs = [x, np.int8([scale])]
    tiling = draw_tiling(data, OP, inputs, {"to": to}, soc)
    run = check(*inputs, to, soc, tiling)
    assert npusim.run(OP, specs(inputs), {"to": to}, soc=soc, tiling=tiling).cycles == run.cycles


@pytest.mark.parametrize(
    ("metadata", "to", "message"),
    [
        (np.int8(32), "FLOAT8_143", "from -32 to 31, not 32"),
        (np.int32(-33), "FLOAT8_152", "from -32 to 31, not -33"),
        (np.int8([1, 2]), "FLOAT8_143", r"metadata must hold one value, but has the shape \(2,\)"),
        (np.float32(1), "FLOAT8_143", r"but not \(float16, float32\)"),
        (np.int8(0), "FLOAT16", r"to must be FLOAT8_143 \| FLOAT8_152"),
    ],
)
def test_refusals(metadata, to, message):
    with pytest.raises(InputError, match=message):
        npusim.run(OP, [np.ones(4, np.float16), metadata], {"to": to}, soc="910b")


@pytest.mark.parametrize("arguments", [[], ["-i", "input=99:float16", "-a", "to=FLOAT8_152"]])
def test_the_command_needs_no_metadata(capsys, arguments):
    status, output, _ = cli(capsys, "run", OP, *arguments, "--soc", "kirin", "--json")
    assert status == 0
    assert json.loads(output)[0]["cycles"] > 0
