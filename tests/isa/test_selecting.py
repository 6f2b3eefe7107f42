"""Instructions that choose or place elements by data, or by free addresses."""

import numpy as np
import pytest
from support import fault_of, in_ub, on_one_core

from npusim import KernelError, TensorSpec

RNG = np.random.default_rng(0)


def by(name):
    return lambda core, *views: getattr(core, name)(*views)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_scatter_writes_only_the_places_named(dtype):
    values, places = RNG.integers(1, 99, 300).astype(dtype), RNG.permutation(400)[:300]
    wanted = np.zeros(400, dtype)
    wanted[places] = values

    def body(core, out, *inputs):
        core.duplicate(out, 0)
        core.scatter(out, *inputs)

    got = in_ub(body, wanted, values, np.uint32(places * values.itemsize), soc="950")
    assert got.tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("soc", "offsets", "text"),
    [
        ("910b", [0, 4], "has no scatter"),
        ("950", [4, 4], "element 1 of 'result' 2 times"),
        ("950", [0, 8], "lies outside"),
        ("950", [0, 6], "inside an element"),
        ("950", [0, 2**32 - 4], "lies outside"),
    ],
)
def test_bad_scatters(soc, offsets, text):
    x = np.ones(2, np.float32)
    with pytest.raises(KernelError, match=text):
        in_ub(by("scatter"), x, x, np.uint32(offsets), soc=soc)


def test_what_a_scatter_misses_stays_undefined():
    x = np.ones(7, np.float32)
    with pytest.raises(KernelError, match="undefined bytes reach 'out', element 7"):
        in_ub(by("scatter"), TensorSpec(8, "float32"), x, 4 * np.arange(7, dtype="u4"), soc="950")


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_a_narrow_gather_on_950_reaches_65536_elements(dtype):
    table = (np.arange(70_000) % 251).astype(dtype)

    def gathered(index, soc="950"):
        return in_ub(by("gather"), table[:1], table, np.uint32([index * table.itemsize]), soc=soc)

    assert gathered(65_535) == 65_535 % 251
    with pytest.raises(KernelError, match="past the 65,536 elements"):
        gathered(65_536)
    assert dtype == "uint8" or gathered(65_536, "910b") == 65_536 % 251


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_gather_blocks(dtype):
    table, chosen = np.arange(256, dtype=dtype), RNG.integers(0, 16, 24)
    wanted = table.reshape(-1, 32 // table.itemsize)[chosen]
    assert (in_ub(by("gather_blocks"), wanted, table, np.uint32(32 * chosen)) == wanted).all()
    with pytest.raises(KernelError, match="inside a block"):
        in_ub(by("gather_blocks"), wanted, table, np.uint32(32 * chosen + 4))


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize(("dtype", "count"), [("float16", 300), ("float32", 70), ("float32", 1)])
def test_gather_mask_packs_what_a_compare_chose(soc, dtype, count):
    x, kept = RNG.normal(size=count).astype(dtype), []

    def body(core, out, values):
        bits = core.buffer("bits", 64, "uint8")
        core.compare_scalar(bits, values, 0, "GT")
        core.duplicate(out, -1)
        kept.append(core.gather_mask(out, values, bits))

    got, positive = in_ub(body, x, x, soc=soc), x[x > 0].tolist()
    assert kept == [len(positive)]
    assert got.tolist() == positive + [-1] * (count - len(positive))


def test_gather_mask_needs_room_and_defined_bits():
    x = np.ones(64, np.float32)
    with pytest.raises(KernelError, match="keeps 64 elements, too many"):
        in_ub(by("gather_mask"), x[:63], x, np.full(8, 0xFF, np.uint8))
    with pytest.raises(KernelError, match="undefined bits of 'bits'"):
        in_ub(lambda core, out, t: core.gather_mask(out, t, core.buffer("bits", 8, "uint8")), x, x)


def test_the_count_of_gather_mask_holds_up_the_scalar_unit_and_may_be_unknown():
    def body(core, x, use=lambda count: None):
        t, out = core.buffer("t", 8192, "float32"), core.buffer("out", 8192, "float32")
        core.copy(t, x)
        core.barrier()
        use(core.gather_mask(out, t, t.view("uint8")))
        core.copy(core.buffer("next", 8192, "float32"), x)

    x = TensorSpec(8192, "float32")
    trace = on_one_core(lambda core, x: body(core, x), [x]).trace
    assert "V_S" in "".join(each.detail for each in trace.header.operations)
    assert fault_of(lambda core, x: body(core, x, bool), [x]).kind == "unknown-value"


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("shape", [(5,), (3, 40), (1000,), (3, 300), (300, 16)])
@pytest.mark.parametrize("group", ["", "whole_"])
def test_reductions_give_the_first_index_of_the_extreme(group, shape, name, dtype, soc):
    x = RNG.integers(-20, 20, shape).astype(dtype)
    width = 256 // x.itemsize if group else shape[-1]
    parts = [x[..., at : at + width] for at in range(0, shape[-1], width)]
    result = TensorSpec((*shape[:-1], 2 * len(parts)), dtype)
    got = in_ub(by(f"{group}reduce_{name}_index"), result, x, soc=soc)
    for at, part in enumerate(parts):
        assert (got[..., 2 * at] == getattr(part, name)(-1)).all()
        assert (
            got.view(f"u{x.itemsize}")[..., 2 * at + 1] == getattr(part, f"arg{name}")(-1)
        ).all()


def test_the_index_of_a_nan():
    got = in_ub(by("reduce_max_index"), TensorSpec(2, "float32"), np.float32([np.inf, np.nan, 1]))
    assert np.isnan(got[0])
    assert got.view("u4")[1] == 1


@pytest.mark.parametrize("soc", ["910b", "950", "kirin"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("pixels", [16, 48])
def test_transpose_blocks_turns_planes_into_channels_last(soc, dtype, pixels):
    x, order = RNG.normal(size=(16, pixels)).astype(dtype), RNG.permutation(16).tolist()
    lanes = 32 // x.itemsize

    def body(core, out, planes):
        tiles = out.reshape(-1, 16, lanes)
        dsts = [tiles[:, row] for row in range(16)]
        core.transpose_blocks(dsts, [planes[channel].reshape(-1, lanes) for channel in order])

    assert (in_ub(body, x.T, x, soc=soc) == x[order].T).all()


def test_transpose_blocks_takes_bytes_by_half_blocks():
    x = RNG.integers(0, 255, (32, 32), np.uint8)

    def body(core, out, t):
        for down, across in np.ndindex(2, 2):
            dsts = [out[16 * across + row, 16 * down :][:16] for row in range(16)]
            core.transpose_blocks(
                dsts, [t[16 * down + row, 16 * across :][:16] for row in range(16)]
            )

    assert (in_ub(body, x, x) == x.T).all()


def test_transpose_blocks_may_not_read_what_an_earlier_repeat_wrote():
    def body(core):
        t = core.buffer("t", (3, 16, 16), "float16")
        core.transpose_blocks([t[1:, row] for row in range(16)], [t[:2, row] for row in range(16)])

    assert fault_of(body).kind == "overlap"
