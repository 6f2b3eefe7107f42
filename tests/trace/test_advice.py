"""Each flaw is named, and following the advice saves cycles."""

import re

import pytest
from support import FAMILIES, add

import npusim
from npusim import TensorSpec
from npusim.cli.problems import read_problem
from npusim.ops.registry import find_operator


def timed(kernel, shape, soc="910b", cores=1, tensors=3, **params):
    specs = [TensorSpec(shape, "float16")] * tensors
    return npusim.launch(kernel, specs, soc=soc, cores=cores, params=params).trace


def advice_for(kind, flawed):
    (advice,) = [each for each in flawed.analyse().advice if each.kind == kind]
    return advice


def assert_helps(advice, flawed, mended):
    """The estimate must be within a factor of two of what is saved."""
    saved = flawed.cycles - mended.cycles
    assert advice.cycles / 2 < saved < advice.cycles * 2
    assert advice.kind not in [each.kind for each in mended.analyse().advice]


@pytest.mark.parametrize("soc", FAMILIES)
def test_single_buffering(soc):
    flawed = timed(add, (1 << 18,), soc, buffers=1)
    advice = advice_for("single buffering", flawed)
    assert "'x'" in advice.message
    assert "buffers=2" in advice.fix
    assert "xs.load" in advice.locations[0].source
    assert_helps(advice, flawed, timed(add, (1 << 18,), soc, buffers=2))


def test_single_buffering_on_the_cube():
    specs = [TensorSpec((512, 2048), "float16"), TensorSpec((2048, 512), "float16")]
    tiling = {"base_k": 128, "steps_a": 2, "steps_b": 2}
    flawed, mended = (
        npusim.run("MatMul", specs, soc="910b", tiling=tiling | {"buffers": n}, check="off").trace
        for n in (1, 2)
    )
    assert_helps(advice_for("single buffering", flawed), flawed, mended)


@npusim.kernel
def exp_with_own_flags(core, x, y, *, halves):
    tiles = core.buffer("tiles", (2, 8192), x.dtype)
    parts = list(core.tiles(x.size, 8192))
    for turn, part in enumerate(parts):
        half = turn % halves
        if turn >= halves:
            core.wait_flag("MTE3_MTE2", half)
        core.copy(tiles[half], x[part])
        core.set_flag("MTE2_V", half)
        core.wait_flag("MTE2_V", half)
        core.exp(tiles[half], tiles[half])
        core.set_flag("V_MTE3", half)
        core.wait_flag("V_MTE3", half)
        core.copy(y[part], tiles[half])
        if turn + halves < len(parts):
            core.set_flag("MTE3_MTE2", half)


def test_single_buffering_without_queues():
    flawed, mended = (timed(exp_with_own_flags, (1 << 18,), tensors=2, halves=n) for n in (1, 2))
    assert_helps(advice_for("single buffering", flawed), flawed, mended)


@pytest.mark.parametrize("soc", FAMILIES)
def test_small_copies(soc):
    flawed = timed(add, (1 << 16,), soc, tile=256)
    advice = advice_for("small copies", flawed)
    assert "512 B" in advice.message
    assert_helps(advice, flawed, timed(add, (1 << 16,), soc, tile=8192))


@npusim.kernel
def copy_columns(core, x, y, *, first, columns):
    rows = core.queue("rows", (16384 // columns, columns), x.dtype, pipes="MTE2_MTE3")
    for part in core.tiles(x.shape[0], 16384 // columns):
        for left in range(first, first + 512, columns):
            rows.store(y[part, left : left + columns], rows.load(x[part, left : left + columns]))


def columns_copied(first, columns):
    return timed(copy_columns, (1024, 576), tensors=2, first=first, columns=columns)


def test_short_bursts_are_small_copies():
    flawed = columns_copied(0, 64)
    advice = advice_for("small copies", flawed)
    assert "256 bursts of 128 B" in advice.message
    assert_helps(advice, flawed, columns_copied(0, 512))


@pytest.mark.parametrize("columns", [8, 32])
def test_short_bursts_are_named_before_their_alignment(columns):
    def copied(columns):
        def body(core, x):
            slots = core.in_queue("x", 16384, x.dtype)
            for left in range(0, 512, columns):
                for rows in core.tiles(len(x), 8192 // columns):
                    slots.free(slots.load(x[rows, left : left + columns]))

        return timed(npusim.kernel(body), (1024, 576), tensors=1)

    flawed = copied(columns)
    advice = advice_for("small copies", flawed)
    assert "misaligned copies" not in [each.kind for each in flawed.analyse().advice]
    assert f"bursts of {2 * columns} B" in advice.message
    assert_helps(advice, flawed, copied(512))


def test_misaligned_copies():
    flawed = columns_copied(16, 512)
    advice = advice_for("misaligned copies", flawed)
    assert "multiples of 128 B" in advice.fix
    assert_helps(advice, flawed, columns_copied(64, 512))


@npusim.kernel
def add_first_blocks(core, x, *, pitch):
    a, b = (core.buffer(name, (128, pitch), x.dtype) for name in "ab")
    core.duplicate(a, 1)
    for _ in range(100):
        core.adds(b[:, :16], a[:, :16], 1)


def test_bank_conflicts():
    flawed = timed(add_first_blocks, (16,), tensors=1, pitch=256)
    advice = advice_for("bank conflicts", flawed)
    assert advice.locations[0].source.startswith("core.adds(")
    assert_helps(advice, flawed, timed(add_first_blocks, (16,), tensors=1, pitch=256 + 16))


@npusim.kernel
def exp_in_shares(core, x, y, *, unit):
    xs, ys = core.in_queue("x", 8192, x.dtype), core.out_queue("y", 8192, x.dtype)
    for part in core.tiles(x.size, 8192, align=unit):
        a = xs.load(x[part])
        b = ys.alloc(a.shape)
        for _ in range(16):
            core.exp(b, a)
        xs.free(a)
        ys.store(y[part], b)


def test_uneven_tail():
    flawed, mended = (
        timed(exp_in_shares, (9 << 16,), cores=8, tensors=2, unit=unit) for unit in (1 << 16, 256)
    )
    advice = advice_for("uneven tail", flawed)
    assert "core v0 has 1.8 times the mean work" in advice.message  # 2 units of 9 over 8 cores.
    assert_helps(advice, flawed, mended)


def test_a_last_wave_with_one_block_is_an_uneven_tail():
    flawed, mended = (
        timed(exp_in_shares, (3 << 20,), cores=cores, tensors=2, unit=256) for cores in (49, 48)
    )
    advice = advice_for("uneven tail", flawed)
    assert advice.fix == "launch a multiple of 48 blocks, not 49"
    assert_helps(advice, flawed, mended)


@pytest.mark.parametrize(
    ("soc", "blocks", "cores"), [("910b", 2048, 48), ("950", 1024, 64), ("kirin", 256, 1)]
)
def test_too_many_blocks(soc, blocks, cores):
    flawed = timed(add, (1 << 19,), soc, blocks)
    advice = advice_for("too many blocks", flawed)
    assert advice.message.startswith(f"{blocks:,} blocks run in {-(-blocks // cores)} waves")
    assert advice.fix.startswith(f"launch {cores} block")
    assert_helps(advice, flawed, timed(add, (1 << 19,), soc, cores))


def test_waves_get_no_blame_where_bandwidth_sets_the_time():
    assert timed(add, (1 << 25,), "950", 2048).analyse().advice == []


@pytest.mark.parametrize(
    ("soc", "kind", "size", "cores"),
    [
        ("910b", "too many cores", 1 << 14, 48),
        ("910b", "too few cores", 1 << 21, 2),
        ("950", "too few cores", 1 << 21, 2),
    ],
)
def test_core_count(soc, kind, size, cores):
    flawed = timed(add, (size,), soc, cores)
    advice = advice_for(kind, flawed)
    suggested = int(re.fullmatch(r"try (\d+) cores?", advice.fix)[1])
    assert_helps(advice, flawed, timed(add, (size,), soc, suggested))


@pytest.mark.parametrize(
    ("soc", "size", "cores"),
    [("910b", 1 << 24, 24), ("950", 1 << 24, 48), ("kirin", 1 << 20, 1), ("910b", 4096, 1)],
)
def test_a_tuned_kernel_gets_none(soc, size, cores):
    assert timed(add, (size,), soc, cores).analyse().advice == []


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize(
    "name", ["SplitV", "IsClose", "IFMR", "Pow2ScaleThenCast", "UpsampleBicubic2dAA", "MatMul"]
)
def test_default_tilings_get_none(name, soc):
    op = find_operator(name)
    run = npusim.run(op, *read_problem(op, None, None), soc=soc, check="off", unregistered=True)
    # So little data leaves IFMR's loop over its candidates a repeat or two for each call.
    expected = ["short vector instructions"] * ((name, soc) == ("IFMR", "910b"))
    assert [each.kind for each in run.trace.analyse().advice] == expected


def assert_cures(kind, flawed, mended):
    """The estimate must be within 30% of what is saved, and the tuned kernel gets none."""
    advice = advice_for(kind, flawed)
    assert advice.cycles == pytest.approx(flawed.cycles - mended.cycles, rel=0.3)
    assert kind not in [each.kind for each in mended.analyse().advice]
    return advice


def tile_by_tile(compute, soc="910b", tiles=8, shape=(32, 128), then=lambda core: None):
    """The trace of a double-buffered loop that calls `compute(core, result, source)`."""

    def body(core, x, y):
        xs, ys = core.in_queue("x", shape, x.dtype), core.out_queue("y", shape, x.dtype)
        for rows in core.tiles(len(x), shape[0]):
            a, b = xs.load(x[rows]), ys.alloc()
            compute(core, b, a)
            xs.free(a)
            ys.store(y[rows], b)
            then(core)

    return timed(npusim.kernel(body), (tiles * shape[0], shape[1]), soc, tensors=2)


def exp_of_tile(core, b, a):
    core.exp(b, a)


@pytest.mark.parametrize("soc", FAMILIES)
def test_short_vector_instructions(soc):
    def whole(core, b, a):  # The second call depends on the first, so their start-ups add up.
        core.abs(b, a)
        core.exp(b, b)

    def by_rows(core, b, a):
        for row in range(len(a)):
            whole(core, b[row], a[row])

    flawed, mended = (tile_by_tile(each, soc, shape=(64, 64)) for each in (by_rows, whole))
    advice = assert_cures("short vector instructions", flawed, mended)
    assert "vector instructions take longer to start" in advice.message
    assert "core.exp(b, b)" in [each.source for each in advice.locations]


def polynomial(core, b, a):
    core.muls(b, a, 0.5)
    for coefficient in range(6):
        core.adds(b, b, coefficient)
        core.mul(b, b, a)


def test_unfused_chains():
    def fused(core, b, a):
        with core.fused():
            polynomial(core, b, a)

    flawed, mended = (tile_by_tile(each, "950", 16, (64, 128)) for each in (polynomial, fused))
    advice = assert_cures("unfused chains", flawed, mended)
    assert advice.message.startswith(f"{16 * 12} vector calls")
    assert "core.fused()" in advice.fix


def test_chains_are_no_flaw_without_registers():
    advice = tile_by_tile(polynomial, "910b", 16, (64, 128)).analyse().advice
    assert "unfused chains" not in [each.kind for each in advice]


@pytest.mark.parametrize("soc", FAMILIES)
def test_scalar_loops(soc):
    def one_by_one(core, b, a):
        for at in range(a.size):
            core.set(b, at, core.get(a, at) * 2)

    flawed, mended = (
        tile_by_tile(each, soc, 2, (2, 256))
        for each in (one_by_one, lambda core, b, a: core.muls(b, a, 2))
    )
    advice = assert_cures("scalar loops", flawed, mended)
    assert "2,048 elements" in advice.message
    assert "vector instructions" in advice.fix


def test_a_scalar_loop_over_gm_is_told_to_copy():
    def body(core, x, y):
        for at in range(x.size):
            core.set(y, at, core.get(x, at))

    flawed = timed(npusim.kernel(body), (64,), tensors=2)
    advice = assert_cures("scalar loops", flawed, tile_by_tile(exp_of_tile, tiles=1, shape=(1, 64)))
    assert advice.fix.startswith("copy whole tiles")


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_needless_barriers(soc):
    flawed = tile_by_tile(polynomial, soc, 32, then=lambda core: core.barrier())
    advice = assert_cures("needless barriers", flawed, tile_by_tile(polynomial, soc, 32))
    assert "core.barrier()" in advice.locations[0].source


def loads_with_barriers(places, pipe):
    def body(core, x):
        tiles = core.buffer("tiles", (32, 2048), x.dtype)
        for turn in range(32):
            core.copy(tiles[turn % places], x[turn])
            if pipe:
                core.barrier(pipe)

    return timed(npusim.kernel(body), (32, 2048), tensors=1)


@pytest.mark.parametrize("pipe", ["MTE2", "ALL"])
def test_a_barrier_is_needless_only_between_independent_work(pipe):
    assert_cures("needless barriers", loads_with_barriers(32, pipe), loads_with_barriers(32, None))
    needed = loads_with_barriers(1, pipe)
    assert "needless barriers" not in [each.kind for each in needed.analyse().advice]
