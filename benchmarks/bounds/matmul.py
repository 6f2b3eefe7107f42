"""MatMul's bound: the cube's peak, or the bytes. See docs/operators/matmul.md."""

import math
from collections.abc import Iterator

from benchmarks.bounds import Case
from npusim import Soc, TensorSpec

SIZE = 4096
FRACTAL_ELEMENTS = 16 * 16
ALLOWED_RATIOS = {"ascend910b": 1 / 0.75}  # The other families are only reported.


def cases(soc: Soc) -> Iterator[Case]:
    matrix = TensorSpec((SIZE, SIZE), "float16")
    products_per_cycle = FRACTAL_ELEMENTS * soc.cube.dtypes["float16"].k_per_cycle * soc.cores.cube
    reading = 2 * matrix.nbytes / soc.bytes_per_cycle(soc.gm.tb_per_s)
    bound_cycles = max(SIZE**3 / products_per_cycle, reading)
    allowed = ALLOWED_RATIOS.get(soc.family, math.inf)
    yield Case("MatMul", f"{SIZE} cubed float16", [matrix, matrix], {}, bound_cycles, allowed)
