"""IFMR's bound: six vector operations per element and candidate. See docs/operators/ifmr.md."""

from collections.abc import Iterator

from benchmarks.bounds import Case
from npusim import Soc, TensorSpec

ELEMENTS = 10 * 2**20
CANDIDATES = 61  # With the default attributes.
LANES = 64
OPERATIONS = ("muls", "cast", "mins", "muls", "sub", "fused_mul_add")


def cases(soc: Soc) -> Iterator[Case]:
    data, extreme = TensorSpec((ELEMENTS,), "float32"), TensorSpec((1,), "float32")
    costs = (soc.vector.ops[name] for name in OPERATIONS)
    slots = sum(cost.dtype_repeat_cycles.get("float32", cost.repeat_cycles) for cost in costs)
    slots_per_cycle = soc.vector.registers.issue_width if soc.vector.registers else 1
    computing = ELEMENTS * CANDIDATES / LANES * slots / slots_per_cycle / soc.cores.vector
    reading = data.nbytes / soc.bytes_per_cycle(soc.gm.tb_per_s)
    inputs = [data, extreme, extreme, TensorSpec((512,), "int32")]
    yield Case("IFMR", "10 x 2^20 float32", inputs, {}, max(computing, reading), 1.5)
