"""What a chip file holds. `docs/chips.md` explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from npusim.soc.terms import Memory, Pipe, RoundMode

Count = Annotated[int, Meta(ge=1, le=2**50)]
Bytes = Annotated[int, Meta(ge=0, le=2**50)]
Cycles = Annotated[int, Meta(ge=0, le=10**7)]
Rate = Annotated[float, Meta(ge=1e-4, le=1e6)]
Cost = Annotated[float, Meta(ge=0, le=1e6)]
Iterative = Literal["div", "divs", "exp", "exp_sub", "ln", "reciprocal", "rsqrt", "sqrt"]


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Cores(Section, frozen=True):
    vector: Count
    cube: Count
    coupled: bool


class LaunchCost(Section, frozen=True):
    fixed_us: Cost
    per_core_us: Cost
    block_us: Cost = 0
    cold_us: Cost = 0


class Scalar(Section, frozen=True):
    issue_cycles: Cycles
    flag_issue_cycles: Cycles
    queue_depth: Count
    ub_access_cycles: Cycles
    gm_access_cycles: Cycles
    cache_line_bytes: Literal[32, 64, 128, 256, 512]
    cache_bytes: Count = 16_384
    cache_hit_cycles: Cycles = 4
    start_cycles: Cycles = 0
    cold_start_cycles: Cycles = 0
    queue_cycles: Cycles = 0
    library_cycles: Cycles = 0
    matmul_step_cycles: Cycles = 0


class Sync(Section, frozen=True):
    flag_ids: Annotated[int, Meta(ge=1, le=256)]
    flag_cycles: Cycles
    vector_pairs: tuple[tuple[Pipe, Pipe], ...]
    cube_pairs: tuple[tuple[Pipe, Pipe], ...]
    cross_core_ids: Count
    cross_core_depth: Count
    cross_core_cycles: Cycles
    pairs_cores: bool = False


class LocalMemory(Section, frozen=True):
    bytes: Count
    align_bytes: Annotated[int, Meta(ge=32, le=4096, multiple_of=32)]
    reserved_bytes: Bytes = 0
    withheld_bytes: Bytes = 0

    @property
    def usable_bytes(self) -> int:
        return self.bytes - self.reserved_bytes

    @property
    def reported_bytes(self) -> int:
        """The size that host code is told."""
        return max(0, self.bytes - self.withheld_bytes)


class GlobalMemory(Section, frozen=True):
    bytes: Count
    tb_per_s: Rate
    latency_cycles: Cycles
    copy_overhead_bytes: Bytes
    atomic_dtypes: tuple[str, ...]
    spare_bytes: Annotated[int, Meta(ge=0, le=4096)] = 0


class L2(Section, frozen=True):
    bytes: Count
    usable_share: Annotated[float, Meta(gt=0, le=1)]
    tb_per_s: Rate
    write_back_weight: Cost
    warm_dirty_share: Annotated[float, Meta(ge=0, le=1)] = 0
    hit_weight: Annotated[float, Meta(ge=0, le=1)] = 1


class Bursts(Section, frozen=True):
    align_bytes: Count
    misaligned_extra_bytes: Bytes
    short_bytes: Bytes
    short_pitch_bytes: Bytes
    short_factor: Rate
    same_address_cycles: Cost
    same_address_cycles_per_core: Cost
    same_address_in_l2: bool = True
    least_bytes: Bytes = 0
    sub_block_cycles: Cost = 0


class Path(Section, frozen=True):
    pipe: Pipe
    bytes_per_cycle: Rate
    min_cycles: Cycles
    latency_cycles: Cycles
    peak_share: Annotated[float, Meta(ge=0.01, le=1)] = 1
    burst_cycles: Cost = 0
    burst_gap_cycles: Cost = 0
    miss_burst_cycles: Cost = 0
    transposes: bool = False
    element_cycles: Cost | None = None
    compact: bool = False
    max_element_bytes: Count = 8
    max_row_elements: Count = 65_535


class VectorOp(Section, frozen=True):
    dtypes: tuple[str, ...]
    startup_cycles: Cycles
    repeat_cycles: Cost
    dtype_repeat_cycles: dict[str, Cost] = field(default_factory=dict)
    subnormal_cycles: Cost = 0
    exact_cycles: Cost = 0
    widens: dict[str, str] = field(default_factory=dict)
    converts: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Banks(Section, frozen=True):
    groups: Count
    per_group: Count
    stride_bytes: Count
    reads_per_group: Count
    conflict_cycles: Cost
    read_write_cycles: Cost


class Registers(Section, frozen=True):
    issue_width: Count
    ports: Count
    window: Count = 120
    startup_cycles: Cycles = 35
    latency_cycles: Cycles = 4
    lone_wide_factor: Rate = 2
    latencies: dict[str, Cycles] = field(default_factory=dict)
    slot_cycles: dict[str, Cost] = field(default_factory=dict)
    coded_casts: dict[str, dict[str, tuple[RoundMode, ...]]] = field(default_factory=dict)


class Vector(Section, frozen=True):
    ops: dict[str, VectorOp]
    casts: dict[str, dict[str, tuple[RoundMode, ...]]]
    banks: Banks | None = None
    registers: Registers | None = None
    compares_whole_repeats: bool = False
    shifts_past_width: bool = True
    narrow_gather_elements: Count | None = None
    fills_masked_groups: bool = False
    overlaps_startups: bool = False


class CubeType(Section, frozen=True):
    accumulator: str
    k_per_cycle: Rate
    mixes_with: tuple[str, ...] = ()


class Cube(Section, frozen=True):
    startup_cycles: Cycles
    latency_cycles: Cycles
    ordered_fractals: Bytes
    dtypes: dict[str, CubeType]
    store_casts: dict[str, tuple[str, ...]]
    left_order: Literal["Zz", "Nz"] = "Zz"
    formats: dict[str, CubeType] = field(default_factory=dict)
    hf32_mantissa_bits: Annotated[int, Meta(ge=1, le=22)] = 11
    bias_casts: dict[str, str] = field(default_factory=dict)
    quantised_stores: dict[str, tuple[str, ...]] = field(default_factory=dict)
    quantisation_shifts: bool = False
    table_unit_bytes: dict[Memory, Count] = field(
        default_factory=lambda: {Memory.BT: 64, Memory.FB: 128}
    )
    side_data: Literal["none", "scales", "indices"] = "none"
    fills: tuple[Memory, ...] = (Memory.L1, Memory.L0A, Memory.L0B)


class Arithmetic(Section, frozen=True):
    """Where chips give different values for the same instruction."""

    nan_is_unequal: bool = True
    fused: tuple[Literal["axpy", "mul_add_dst", "fused_mul_add", "mul_add_relu"], ...] = (
        "fused_mul_add",
    )
    flushes_subnormals: tuple[Iterative, ...] = ()
    approximate: tuple[Iterative, ...] = ()
    sums_repeats_as_tree: bool = False
    folded_sum_bytes: Bytes = 0
    saturated_casts: tuple[tuple[str, str], ...] = ()


class Origin(Section, frozen=True):
    """Where a figure comes from."""

    basis: Literal["vendor", "measured", "fitted", "assumed", "user"]
    source: str


class Soc(Section, frozen=True):
    """A chip. `origins` is keyed like `--set`: `memories.UB.bytes`."""

    name: str
    family: str
    clock_mhz: Rate
    cores: Cores
    launch: LaunchCost
    scalar: Scalar
    sync: Sync
    memories: dict[Memory, LocalMemory]
    gm: GlobalMemory
    bursts: Bursts
    paths: dict[str, Path]
    vector: Vector
    cube: Cube
    l2: L2 | None = None
    arithmetic: Arithmetic = Arithmetic()
    architecture: Count = 2201
    aliases: tuple[str, ...] = ()
    caveat: str = ""
    lacks_dtypes: tuple[str, ...] = ()
    origins: dict[str, Origin] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Soc {self.name}>"

    def capacity_bytes(self, memory: str = "UB") -> int:
        """What a kernel may allocate in a local memory, the reserve left out; or what L2 holds."""
        if memory == "L2":
            return int(self.l2.bytes * self.l2.usable_share) if self.l2 else 0
        return self.memories[Memory(memory)].usable_bytes

    def supports(self, instruction: str, dtype: object) -> bool:
        """Whether a vector instruction, or `mmad`, takes this dtype."""
        name = str(dtype)
        if name in self.lacks_dtypes:
            return False
        if instruction == "mmad":
            return name in self.cube.dtypes
        return instruction in self.vector.ops and name in self.vector.ops[instruction].dtypes

    def cast_modes(self, src: object, dst: object) -> tuple[RoundMode, ...]:
        """The rounding modes of a cast; none if the chip lacks it."""
        if str(src) in self.lacks_dtypes or str(dst) in self.lacks_dtypes:
            return ()
        return self.vector.casts.get(str(src), {}).get(str(dst), ())

    def _if_assumed(self, key: str) -> str:
        """The key of a figure, if that is assumed. Else it is empty.

        It is empty too where even the clock is assumed, since the caveat says that once for all.
        """
        own, clock = (getattr(self.origins.get(each), "basis", "") for each in (key, "clock_mhz"))
        return key if own == "assumed" != clock else ""

    def bytes_per_cycle(self, tb_per_s: float) -> float:
        return tb_per_s * 1e6 / self.clock_mhz
