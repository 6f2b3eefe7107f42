"""The Matmul object against NumPy, on small whole numbers, whose sums are exact."""

import subprocess
import sys
from contextlib import suppress
from enum import IntEnum, auto
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slips import NUMBERS
from snippets import marks_of

import npusim
from npusim.ascendc.library_tilings import CUBE_TILING

SOURCES = Path(__file__).parent / "sources"
UNTOUCHED = 7


class Way(IntEnum):
    ALL = 0
    TILES = auto()
    SUM_IN_L0C = auto()
    ADD_IN_GM = auto()
    TO_UB = auto()
    ASYNC = auto()
    FROM_UB = auto()
    FROM_L1 = auto()
    BATCH = auto()
    PACKED = auto()
    MISUSE = auto()


class Types(IntEnum):
    NORM = 0
    FLOAT_MDL = auto()
    INT8_TUNED = auto()
    SERVED = auto()
    INTO_UB = auto()
    NZ = auto()
    QUANTISED = auto()
    INT4 = auto()
    BATCH = auto()
    BSNGD = auto()
    CONSTANT = auto()
    UPPER = auto()
    SHARED_B = auto()
    UNMODELLED = auto()
    MDL = auto()
    CALLBACK = auto()
    JOINT = auto()
    SPARSE = auto()


# Of the factors, the bias and the result.
DTYPES = {
    Types.NORM: ("float16", "float16", "float32"),
    Types.FLOAT_MDL: ("float32",) * 3,
    Types.INT8_TUNED: ("int8", "int32", "int32"),
    Types.QUANTISED: ("int8", "int32", "float16"),
    Types.SPARSE: ("int8", "int32", "int32"),
    Types.INT4: ("uint8", "int32", "int32"),
}
PLAIN = {"baseM": 32, "baseN": 32, "baseK": 32, "depthA1": 2, "depthB1": 2, "dbL0A": 2, "dbL0B": 2}
PLAIN |= dict.fromkeys(("stepM", "stepN", "stepKa", "stepKb"), 1)


@cache
def kernel():
    return npusim.compile(SOURCES / "matmul.asc")


def numbers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape) for shape in shapes]


def multiply(types, a, b, shape, bias=None, way=Way.ALL, soc="910b", tiling=(), **options):
    """Gives C and the run. `a` and `b` are as they are stored, and `shape` is the whole m, n, k."""
    m, n, k = shape
    factor, of_bias, of_result = DTYPES.get(types, ("float16", "float32", "float32"))
    c = np.full(options.get("result", (m, n)), UNTOUCHED, of_result)
    fields = dict.fromkeys(CUBE_TILING, 0) | PLAIN | {"M": m, "N": n, "Ka": k, "Kb": k}
    fields |= {"singleCoreM": m, "singleCoreN": n, "singleCoreK": k, "isBias": bias is not None}
    arguments = [
        *(c, np.ascontiguousarray(a, factor), np.ascontiguousarray(b, factor)),
        None if bias is None else bias.astype(of_bias),
        options.get("scales"),
        npusim.Workspace(2 << 16, "float32"),
        {name: int(value) for name, value in (fields | dict(tiling)).items()},
        *map(
            int, (types, way, *options.get("transposes", (0, 0)), *options.get("batches", (1, 1)))
        ),
        options.get("scale", 0),
    ]
    return c, npusim.launch(kernel(), arguments, soc=soc, cores=1)


def loaded_bytes(run, path):
    moves = [each.transfer for each in run.trace.header.operations]
    counts = np.bincount(run.trace.columns.operation, minlength=len(moves))
    return sum(
        n * each.nbytes for each, n in zip(moves, counts, strict=True) if each and each.path == path
    )


@st.composite
def tilings(draw):
    bases, small = st.sampled_from([16, 32, 48, 64]), st.integers(1, 3)
    tiling = {name: draw(bases) for name in ("baseM", "baseN", "baseK")}
    tiling |= {name: draw(small) for name in ("stepM", "stepN", "stepKa", "stepKb")}
    tiling |= {name: draw(st.integers(1, 2)) for name in ("dbL0A", "dbL0B", "dbL0C")}
    tiling["depthA1"] = tiling["stepM"] * tiling["stepKa"] * draw(st.integers(1, 2))
    tiling["depthB1"] = tiling["stepN"] * tiling["stepKb"] * draw(st.integers(1, 2))
    return tiling | {"iterateOrder": draw(st.integers(0, 1))}


SIDES = st.tuples(*[st.sampled_from([1, 9, 16, 40, 64, 97])] * 3)
TRANSPOSES = st.tuples(st.booleans(), st.booleans())
EVERYWHERE = Way.ALL, Way.TILES, Way.ADD_IN_GM


@pytest.mark.parametrize(
    ("soc", "types", "ways"),
    [
        ("910b", Types.NORM, EVERYWHERE),
        ("910b", Types.FLOAT_MDL, EVERYWHERE),
        ("910b", Types.INT8_TUNED, EVERYWHERE),
        ("910b", Types.SERVED, EVERYWHERE),
        ("910b", Types.INTO_UB, (Way.TO_UB, Way.ASYNC)),
        ("950", Types.INT8_TUNED, EVERYWHERE),
        ("950", Types.SERVED, EVERYWHERE),
    ],
)
@settings(max_examples=15)
@given(data=st.data(), sides=SIDES, transposes=TRANSPOSES, tiling=tilings(), biased=st.booleans())
def test_any_shape_and_tiling(soc, types, ways, data, sides, transposes, tiling, biased):
    """The product is a corner of larger matrices, and the second share of its rows is a tail."""
    (m, n, k), way = sides, data.draw(st.sampled_from(ways))
    more_n, more_ka, more_kb = (data.draw(st.sampled_from([0, 5])) for _ in range(3))
    a, b, bias = numbers((m, k + more_ka), (k + more_kb, n + more_n), n)
    tiling |= {"singleCoreM": m - m // 3, "singleCoreN": n, "singleCoreK": k}
    tiling |= {"Ka": k + more_ka, "Kb": k + more_kb}
    stored = (each.T if turned else each for each, turned in zip((a, b), transposes, strict=True))
    shape, bias = (m, n + more_n, k), bias if biased else None
    c, run = multiply(types, *stored, shape, bias, way, soc, tiling, transposes=transposes)
    expected = a[:, :k] @ b[:k, :n] + (bias if biased else 0)
    np.testing.assert_array_equal(c[:, :n], expected * (1 + (way is Way.ADD_IN_GM)))
    np.testing.assert_array_equal(c[:, n:], UNTOUCHED)
    assert not run.warnings


def in_nz(matrix):
    rows, columns = matrix.shape
    return matrix.reshape(rows, columns // 16, 16).swapaxes(0, 1)


@settings(max_examples=8)
@given(transposes=TRANSPOSES, tiling=tilings())
def test_matrices_in_nz(transposes, tiling):
    a, b = numbers((48, 112), (112, 80))
    stored = (in_nz(x.T if turned else x) for x, turned in zip((a, b), transposes, strict=True))
    c, _ = multiply(Types.NZ, *stored, (48, 80, 112), tiling=tiling, transposes=transposes)
    np.testing.assert_array_equal(c.ravel(), in_nz(a @ b).ravel())


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("base_n", [32, 64, 128])
def test_int4(transposed, base_n):
    a, b = numbers((20, 200), (200, 150))
    pairs = ((x[:, ::2] & 15) | (x[:, 1::2] & 15) << 4 for x in (a, b.T if transposed else b))
    tiling = {"baseN": base_n, "baseK": 128}
    c, _ = multiply(Types.INT4, *pairs, (20, 150, 200), tiling=tiling, transposes=(0, transposed))
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize(("n", "k", "base_k"), [(70, 200, 64), (48, 320, 128), (9, 24, 32)])
def test_a_sparse_matrix(n, k, base_k):
    a, kept = numbers((40, k), (n, k // 2))
    fours = np.random.default_rng(0).permuted(np.tile(np.arange(4), (n, k // 4, 1)), axis=2)
    places, whole = np.sort(fours[..., :2]), np.zeros_like(fours)
    np.put_along_axis(whole, places, kept.reshape(places.shape), 2)
    indices = ((places - [0, 1]).reshape(n, -1, 4) << [0, 2, 4, 6]).sum(2).astype(np.uint8)
    indices = np.pad(indices, ((0, -n % 16), (0, -k // 8 % 8)))
    strips = np.ascontiguousarray(indices.reshape(len(indices), -1, 8).swapaxes(0, 1))
    tiling = {"baseK": base_k, "stepKb": 2, "depthB1": 4}
    c, _ = multiply(
        Types.SPARSE, a, kept, (40, n, k), tiling=tiling, transposes=(0, 1), scales=strips
    )
    np.testing.assert_array_equal(c, a @ whole.reshape(n, k).T)


def test_quantised_results():
    a, b = numbers((40, 64), (64, 70))
    scales = (0.5 ** (np.arange(70) % 5)).astype(np.float32)
    words = scales.view(np.uint32).astype(np.uint64)
    c, _ = multiply(Types.QUANTISED, a, b, (40, 70, 64), scales=words)
    np.testing.assert_array_equal(c, a @ b * scales)
    c, _ = multiply(Types.QUANTISED, a, b, (40, 70, 64), scale=int(words[2]))
    np.testing.assert_array_equal(c, a @ b / 4)
    with pytest.raises(npusim.KernelError, match="that takes a scale"):
        multiply(Types.QUANTISED, a, b, (40, 70, 64))


@pytest.mark.parametrize("types", [Types.NORM, Types.SERVED])
def test_a_partial_sum_takes_the_bias_once(types):
    a, b, bias = numbers((50, 70), (70, 20), 20)
    c, _ = multiply(types, a, b, (50, 20, 70), bias, Way.SUM_IN_L0C, tiling={"singleCoreM": 30})
    np.testing.assert_array_equal(c, 2 * a @ b + bias)


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize("way", [Way.FROM_UB, Way.FROM_L1])
def test_a_factor_that_a_vector_core_holds(way, soc):
    a, b = numbers((70, 80), (80, 40))
    c, run = multiply(Types.SERVED, a, b, (70, 40, 80), None, way, soc, {"singleCoreM": 48})
    np.testing.assert_array_equal(c, a @ b)
    assert ["from UB to L1" in each.message for each in run.warnings] == [True] * (soc == "950")


@pytest.mark.parametrize("batches", [(4, 4), (2, 4), (4, 1)])
def test_batches(batches):
    a, b, bias = numbers((batches[0], 20, 50), (batches[1], 50, 40), (4, 1, 40))
    c, _ = multiply(
        Types.BATCH, a, b, (20, 40, 50), bias, Way.BATCH, batches=batches, result=(4, 20, 40)
    )
    np.testing.assert_array_equal(c, a.repeat(4 // len(a), 0) @ b.repeat(4 // len(b), 0) + bias)


def test_batches_that_lie_side_by_side():
    a, b = numbers((20, 3, 48), (40, 3, 48))
    layouts = {"A": (1, 20, 1, 3, 48), "B": (1, 40, 1, 3, 48), "C": (1, 20, 1, 3, 40)}
    names = (name for name in CUBE_TILING if "LayoutInfo" in name)
    tiling = dict(zip(names, np.ravel(list(layouts.values())), strict=True))
    options = {"batches": (3, 3), "transposes": (0, 1), "result": (20, 3, 40)}
    c, _ = multiply(Types.BSNGD, a, b, (20, 40, 48), way=Way.BATCH, tiling=tiling, **options)
    np.testing.assert_array_equal(c, np.einsum("mgk,ngk->mgn", a, b))


def test_a_constant_tiling_comes_first_and_keeps_its_one_block_in_l0():
    a, b = numbers((32, 48), (48, 96))
    c, run = multiply(Types.CONSTANT, a, b, (32, 96, 48), tiling={"baseK": 0, "singleCoreN": 5})
    np.testing.assert_array_equal(c, a @ b)
    assert loaded_bytes(run, "L1_L0A") == a.size * 2


def test_the_upper_triangle_of_tiles():
    a, b = numbers((80, 20), (20, 70))
    c, _ = multiply(Types.UPPER, a, b, (80, 70, 20))
    rows, columns = np.indices(c.shape) // 32
    np.testing.assert_array_equal(c, np.where(columns >= rows, a @ b, UNTOUCHED))


def test_a_callback_loads_the_blocks():
    a, b = numbers((100, 96), (96, 40))
    c, _ = multiply(Types.CALLBACK, a, b, (100, 40, 96), tiling={"singleCoreM": 64})
    np.testing.assert_array_equal(c, a.reshape(100, 3, 32)[:, ::-1].reshape(100, 96) @ b)


@pytest.mark.parametrize(
    ("types", "rows", "loads_of_b"),
    [(Types.SERVED, 32, 2), (Types.SHARED_B, 32, 1), (Types.JOINT, 64, 1)],
)
def test_vector_cores_share_what_is_marked_as_shared(types, rows, loads_of_b):
    a, b = numbers((64, 64), (64, 32))
    c, run = multiply(types, a, b, (64, 32, 64), tiling={"singleCoreM": rows})
    np.testing.assert_array_equal(c, a @ b)
    assert loaded_bytes(run, "GM_L1") == 2 * (a.size + loads_of_b * b.size)


@pytest.mark.parametrize(
    ("tiling", "loads_of_a", "loads_of_b"),
    [
        ({}, 4, 3),
        ({"depthB1": 5}, 4, 1),
        ({"depthB1": 5, "iterateOrder": 1}, 4, 3),
        ({"depthA1": 5, "iterateOrder": 1}, 1, 3),
        ({"depthA1": 15, "depthB1": 5}, 1, 1),
    ],
)
def test_depths_and_order_decide_what_is_loaded_again(tiling, loads_of_a, loads_of_b):
    """There are 3 x 4 tiles, with 5 blocks along k."""
    a, b = numbers((96, 160), (160, 128))
    _, run = multiply(Types.NORM, a, b, (96, 128, 160), tiling=tiling)
    assert loaded_bytes(run, "GM_L1") == 2 * (loads_of_a * a.size + loads_of_b * b.size)


def test_each_step_of_tuning_pays():
    a, b = numbers((128, 1024), (128, 1024))
    steps = [
        (Types.NORM, {"depthA1": 1, "depthB1": 1}),
        (Types.NORM, {"baseM": 128, "baseN": 128, "baseK": 64}),
        (Types.NORM, {"depthA1": 2, "depthB1": 2}),
        (Types.MDL, {"depthA1": 8, "depthB1": 8, "stepKa": 4, "stepKb": 4}),
    ]
    tiling, cycles = {}, []
    for types, change in steps:
        tiling |= change
        cycles.append(
            multiply(types, a, b, (128, 128, 1024), tiling=tiling, transposes=(0, 1))[1].cycles
        )
    assert cycles == sorted(set(cycles), reverse=True)


@pytest.mark.parametrize(
    ("way", "removers"), [(Way.ALL, []), (Way.TILES, ["iterateMode", "enableGetTensorC"])]
)
def test_options_that_are_not_followed_are_named(way, removers):
    a, b = numbers((16, 16), (16, 16))
    c, run = multiply(Types.UNMODELLED, a, b, (16, 16, 16), way=way)
    np.testing.assert_array_equal(c, a @ b)
    untimed = ["enVecND2NZ", "BasicBlock", "batchMode", "enableInit"]
    names = [*untimed, "enableSetTail", *removers, "enableEnd"]
    for name, warning in zip(names, run.warnings, strict=True):
        assert name in warning.message
        assert ("removes it" in warning.message) == (name not in untimed)


def test_a_bias_that_the_tiling_lacks_is_a_warning():
    a, b, bias = numbers((16, 16), (16, 16), 16)
    _, run = multiply(Types.NORM, a, b, (16, 16, 16), bias, tiling={"isBias": 0})
    assert ["isBias" in each.message for each in run.warnings] == [True]


def test_batches_are_written_in_sequence_only_where_that_moves_nothing():
    a, b = numbers((2, 20, 50), (2, 50, 40))
    options = {"way": Way.PACKED, "batches": (2, 2), "result": (2, 20, 40)}
    c, _ = multiply(Types.BATCH, a, b, (20, 40, 50), tiling={"baseN": 48}, **options)
    np.testing.assert_array_equal(c, a @ b)
    with pytest.raises(npusim.KernelError, match="enSequentialWrite"):
        multiply(Types.BATCH, a, b, (20, 40, 50), **options)


@pytest.mark.parametrize("types", [Types.NORM, Types.SERVED])
@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"tiling": {"baseK": 0}}, "has baseK = 0"),
        ({"tiling": {"depthA1": 1000}}, "'a_panels' does not fit in L1"),
        ({"tiling": {"baseM": 256, "baseN": 256}}, "'sums' does not fit in L0C"),
        ({"tiling": {"singleCoreK": -5}}, "multiply 40 x -5 by -5 x 40"),
        (
            {"tiling": {"N": 40, "M": 80, "singleCoreM": 80}},
            "writes bytes .* of 'c', which has 6,400",
        ),
        ({"way": Way.MISUSE}, "has no matrix B"),
    ],
)
def test_faults_cite_the_call(types, options, text):
    with pytest.raises(npusim.KernelError, match=text) as caught:
        multiply(types, *numbers((80, 40), (40, 40)), (40, 40, 40), **options)
    assert marks_of(caught.value.findings[0]) == ["multiplies"]


def test_host_tilings_keep_the_manuals_constraints():
    rng, soc = np.random.default_rng(0), npusim.load_soc("910b")
    sizes = {0: 4, 1: 2, 2: 1}  # By the number of the type.
    sides, either = [1, 15, 100, 1000, 4096, 30_000], [0, 1]
    choices = [*[sides] * 3, [*sizes], either, either, [1, 2, 24, 47], either, [-1], [-1], either]
    problems = [list(map(rng.choice, choices)) for _ in range(300)]
    refused = [(12, 64, 64, 1, 0, 0, 1, 0, 32, -1, 0), (512, 512, 64, 1, 0, 0, 1, 0, 256, 256, 0)]
    advised = (8192, 8192, 8192, 1, 0, 1, 1, 0, -1, -1, 0)
    text = "".join(" ".join(map(str, each)) + "\n" for each in (*refused, advised, *problems))
    command = [sys.executable, "-m", "npusim", "exec", SOURCES / "matmul_tilings.cpp"]
    lines = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    statuses, *columns = np.loadtxt(lines.splitlines(), np.int64).T
    assert statuses.tolist() == [-1, -1] + [0] * 301
    t = SimpleNamespace(**{name: each[2:] for name, each in zip(CUBE_TILING, columns, strict=True)})
    assert (t.baseM[0], t.baseN[0], t.baseK[0], t.dbL0A[0], t.depthA1[0]) == (128, 256, 64, 2, 8)

    m, n, k, types, _, _, cores, cuts_k, _, _, bias = np.array([advised, *problems]).T
    size, room = np.vectorize(sizes.get)(types), soc.capacity_bytes
    shares = -(-m // t.singleCoreM) * -(-n // t.singleCoreN) * -(-k // t.singleCoreK)
    blocks_in_l1 = t.depthA1 * t.baseM + t.depthB1 * t.baseN
    constraints = [
        (t.usedCoreNum == shares) & (shares <= cores) & ((t.singleCoreK == k) | (cuts_k == 1)),
        (t.baseM | t.baseN | t.baseK) % 16 == 0,
        t.baseM * t.baseK * size * t.dbL0A <= room("L0A"),
        t.baseN * t.baseK * size * t.dbL0B <= room("L0B"),
        (t.baseM * t.baseN * 4 * t.dbL0C <= room("L0C")) & (t.baseN * 4 <= room("BT")),
        blocks_in_l1 * t.baseK * size + bias * t.baseN * 4 <= room("L1"),
        np.isin(t.depthA1 / (t.stepM * t.stepKa), (1, 2)),
        np.isin(t.depthB1 / (t.stepN * t.stepKb), (1, 2)),
        (t.stepM == 1) | (t.stepKa * t.baseK >= t.singleCoreK),
        (t.stepN == 1) | (t.stepKb * t.baseK >= t.singleCoreK),
    ]
    assert [each.all() for each in constraints] == [True] * len(constraints)


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(rng=st.randoms(use_true_random=True))
def test_any_tiling_multiplies_or_is_refused(monkeypatch, rng):
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "5000")
    types = rng.choice([Types.NORM, Types.MDL, Types.SERVED, Types.NZ, Types.BATCH])
    names = [*PLAIN, "M", "N", "Ka", "Kb", "singleCoreM", "singleCoreN", "singleCoreK"]
    tiling = {name: rng.choice(NUMBERS) for name in rng.sample(names, 2)}
    way = Way.BATCH if types is Types.BATCH else rng.choice(EVERYWHERE)
    with suppress(npusim.KernelError):
        _, run = multiply(types, *numbers((48, 64), (64, 48)), (48, 48, 64), way=way, tiling=tiling)
        assert run.cycles > 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tiling": {"N": -4096}}, "is stored as 32 x -4,096"),
        ({"tiling": {"singleCoreN": 2**31 - 1}}, "by 32 x 2,147,483,647 in 67,108,864 steps"),
        ({"tiling": {"singleCoreK": 2**28}}, "in 8,388,608 steps, which need too many"),
        ({"way": Way.BATCH, "batches": (2**30, 1)}, "1,073,741,824 times"),
    ],
)
def test_an_absurd_shape_is_refused_at_once(change, words):
    with pytest.raises(npusim.KernelError, match=words):
        multiply(Types.BATCH, *numbers((32, 32), (32, 32)), (32, 32, 32), **change)
