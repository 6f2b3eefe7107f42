"""Which figures of the chips rest on the published timings, and what they would be without."""

from collections.abc import Mapping
from typing import NamedTuple


class Figure(NamedTuple):
    """`chips` share it. Its `prior` is a published figure, or else what turns its effect off."""

    key: str
    prior: float
    chips: tuple[str, ...]

    @property
    def is_published(self) -> bool:
        return self.key.endswith(("tb_per_s", "fixed_us", "bytes_per_cycle", "usable_share"))


class Family(NamedTuple):
    """Some figures were worked out from one sample alone. `before` has their priors, by sample."""

    chips: tuple[str, ...]
    fitted: list[Figure]
    before: Mapping[str, Mapping[str, object]]


def _shared(chips: tuple[str, ...], priors: Mapping[str, float]) -> list[Figure]:
    return [Figure(key, prior, chips) for key, prior in priors.items()]


_BOTH = {
    "launch.fixed_us": 1.0,
    "gm.copy_overhead_bytes": 0,
    "l2.usable_share": 1,
    "l2.write_back_weight": 1,
    "l2.hit_weight": 1,
    "bursts.misaligned_extra_bytes": 128,
    "paths.GM_L1.latency_cycles": 200,
    "paths.GM_L1.miss_burst_cycles": 0,
}
_BY_THE_OBJECT = {
    "scalar.matmul_step_cycles": 0,
    "scalar.queue_cycles": 0,
    "cube.latency_cycles": 21,
}
_B1, _B2, _B4 = _910B = "Ascend910B1", "Ascend910B2", "Ascend910B4"
_PR, _957B, _DT = _950 = "Ascend950PR_9589", "Ascend950PR_957b", "Ascend950DT_9581"

FAMILIES = {
    "910b": Family(
        _910B,
        [
            *_shared(
                _910B,
                {
                    **_BOTH,
                    "launch.per_core_us": 0.013,
                    "l2.warm_dirty_share": 0,
                    "bursts.short_factor": 1,
                    "bursts.same_address_cycles_per_core": 0,
                    "paths.GM_L1.bytes_per_cycle": 143,
                    "paths.GM_L1.burst_gap_cycles": 0,
                },
            ),
            *_shared((_B1,), {"gm.tb_per_s": 1.6, "l2.tb_per_s": 5.2}),
            Figure("gm.tb_per_s", 1.6, (_B2,)),
            Figure("gm.tb_per_s", 0.8, (_B4,)),
        ],
        {
            "add": {"gm.latency_cycles": 500},
            "matmul": _BY_THE_OBJECT,
            "grouped": {"scalar.library_cycles": 0},
            "strided": {"bursts.sub_block_cycles": 0},
        },
    ),
    "950": Family(
        _950,
        [
            *_shared(
                _950,
                {
                    **_BOTH,
                    "bursts.same_address_cycles": 0,
                    "paths.GM_L1.bytes_per_cycle": 99,
                    "paths.UB_GM.latency_cycles": 150,
                    "vector.registers.window": 64,
                },
            ),
            *_shared((_PR,), {"gm.tb_per_s": 1.6, "l2.tb_per_s": 5.2}),
            Figure("launch.cold_us", 0, (_PR, _DT)),
            Figure("gm.tb_per_s", 1.4, (_957B,)),
            Figure("gm.tb_per_s", 4.2, (_DT,)),
        ],
        {
            "add": {"gm.latency_cycles": 500},
            "matmul": _BY_THE_OBJECT | {"bursts.same_address_in_l2": True},
            "grouped": {"scalar.library_cycles": 0},
            "softmax": {"scalar.cold_start_cycles": 0},
            "gelu": {"scalar.issue_cycles": 4},
            "divide": {
                "vector.ops.div.dtype_repeat_cycles.int64": 4,
                "vector.registers.lone_wide_factor": 2,
                "scalar.start_cycles": 480,
            },
            "grid": {"launch.block_us": 0},
            "modulo": {"vector.ops.div.dtype_repeat_cycles.int32": 4},
        },
    ),
}
