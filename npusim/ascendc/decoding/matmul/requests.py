"""What a Matmul object sends with each call, and the products and tiling that it means."""

from collections.abc import Iterator
from enum import IntEnum, IntFlag, auto
from itertools import islice
from types import SimpleNamespace
from typing import NamedTuple, Self

from npusim.ascendc.decoding.core import Fields
from npusim.ascendc.library_tilings import CUBE_TILING
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Atomic
from npusim.isa.rules import require_range
from npusim.library.multiplying.products import Finish, Holding, Tiling


class Format(IntEnum):
    """As `CubeFormat` in config.h."""

    ND = 0
    NZ = 1
    ZN = 2
    ZZ = 3
    NN = 4
    ND_ALIGN = 5
    SCALAR = 6
    VECTOR = 7
    COLUMN_MAJOR = 8


class Layout(IntEnum):
    """As `LayoutMode` in config.h."""

    NONE = 0
    BSNGD = 1
    SBNGD = 2
    BNGS1S2 = 3
    NORMAL = 4


class Policy(IntEnum):
    PLAIN = 0
    UPPER = 1
    LOWER = 2
    N_BUFFER_33 = 3
    SPLIT_M = 4
    SPLIT_N = 5


class Option(IntFlag):
    """In the order of `options_of` in options.h."""

    MDL = auto()
    UNIT_FLAG = auto()
    PRELOAD = auto()
    REORDER_K = auto()
    LONG_ROWS = auto()
    PARTIAL_OUTPUT = auto()
    CHANNEL_SPLIT = auto()
    RELU = auto()
    BIAS_PER_BATCH = auto()
    DUAL_MASTER = auto()
    SHARES_L1 = auto()
    OUTER_PRODUCT = auto()
    CONSTANT = auto()
    C_IN_UB = auto()
    SPARSE = auto()


class Given(NamedTuple):
    """A tensor, and what the object's types say of it."""

    place: int
    address: int
    type: int
    past_l2: int
    format: int
    layout: int
    is_shared: int
    is_transposed: int
    version: int
    callback: int


class Settings(NamedTuple):
    """`round` changes whenever the walk over the tiles must start again."""

    identity: int
    round: int
    options: int
    policy: int
    c_columns: int
    has_scale: int
    scale: int
    hf32: int
    info: int
    data: int
    workspace: int
    l1_top: int
    l0c_top: int


class Arguments(NamedTuple):
    waits: int
    atomic: int
    is_sequential: int
    accumulates: int
    rounds: int
    batches_a: int
    batches_b: int
    stride_a: int
    stride_b: int


class Request(NamedTuple):
    """`cube` has the fields of the TCubeTiling, with the shapes that were set since."""

    settings: Settings
    call: Arguments
    a: Given
    b: Given
    c: Given
    bias: Given
    scales: Given
    indices: Given
    cube: SimpleNamespace

    @classmethod
    def of(cls, fields: Fields) -> Self:
        words: Iterator[int] = iter(fields)
        settings = Settings(*islice(words, len(Settings._fields)))
        call = Arguments(*islice(words, len(Arguments._fields)))
        a, b, c, bias, scales, indices = (
            Given(*islice(words, len(Given._fields))) for _ in range(6)
        )
        cube = SimpleNamespace(**dict(zip(CUBE_TILING, words, strict=True)))
        return cls(settings, call, a, b, c, bias, scales, indices, cube)

    def has(self, option: Option) -> bool:
        return bool(self.settings.options & option.value)

    @property
    def shape(self) -> tuple[int, int, int]:
        """This core's m, n and k."""
        shape = self.cube.singleCoreM, self.cube.singleCoreN, self.cube.singleCoreK
        if min(shape) < 0:
            message = "Matmul is to multiply {} x {} by {} x {}".format(
                *(shape[at] for at in (0, 2, 2, 1))
            )
            fix = "a core beyond usedCoreNum has no share; return before its SetTail"
            raise fault(Kind.RANGE, message, fix)
        return shape

    @property
    def is_joint(self) -> bool:
        """Whether the vector cores of an AI Core ask for one product together."""
        return bool(self.a.is_shared and self.b.is_shared) or self.has(Option.DUAL_MASTER)

    @property
    def finish(self) -> Finish:
        require_range("Matmul", "kind of atomic update", self.call.atomic, len(Atomic))
        scale = self.settings.scale % 2**64 if self.settings.has_scale else None
        return Finish(scale, self.has(Option.RELU), (None, *Atomic)[self.call.atomic])

    @property
    def tiling(self) -> Tiling:
        """Norm loads block by block, and MDL a panel at once."""
        cube, is_mdl = self.cube, self.has(Option.MDL)
        for name in ("baseM", "baseN", "baseK", "depthA1", "depthB1", *_STEPS * is_mdl):
            if (value := getattr(cube, name)) <= 0:
                fix = (
                    "pass the tiling to REGIST_MATMUL_OBJ or Init, and check that GetTiling gave 0"
                )
                raise fault(Kind.RANGE, f"the tiling of this Matmul has {name} = {value}", fix)
        a = Holding(1, 1, cube.depthA1, _slots(cube.dbL0A))
        b = Holding(1, 1, cube.depthB1, _slots(cube.dbL0B))
        if is_mdl:
            strips = 1 if self.settings.policy == Policy.N_BUFFER_33 else cube.stepM
            a = a._replace(across=strips, along=cube.stepKa)
            b = b._replace(across=cube.stepN, along=cube.stepKb)
        is_one_block = cube.singleCoreM <= cube.baseM and cube.singleCoreK <= cube.baseK
        is_batch = self.call.rounds > 0
        return Tiling(
            cube.baseM,
            cube.baseN,
            cube.baseK,
            a._replace(keeps_block=is_one_block and self.has(Option.CONSTANT)),
            b,
            _slots(cube.dbL0C),
            looks_ahead=is_mdl or is_batch,
            preloads=self.has(Option.PRELOAD) or is_batch,
            unit_flag=self.has(Option.UNIT_FLAG),
            splits_loads=self.has(Option.LONG_ROWS),
            read_at_run_time=not self.has(Option.CONSTANT),
        )


_STEPS = "stepM", "stepN", "stepKa", "stepKb"


def _slots(double_buffer: int) -> int:
    return 2 if double_buffer == 2 else 1
