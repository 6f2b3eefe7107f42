"""Lists of the cube's basic calls, which ascendc/sources/cube.asc makes one by one."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.base.dtypes import as_dtype

SOURCE = Path(__file__).parent / "ascendc/sources/cube.asc"
CALLS = (
    re.search(r"enum Call \{(.*?)\}", SOURCE.read_text(), re.DOTALL)[1].lower().replace(",", " ")
)
TYPES = "float16 float32 int8 int32 int4 float8_e4m3fn float4 hifloat8"
L1, A, B, C, BT, FB, UB = ((position, 0) for position in range(7))
L1_B, L1_SIDE = (0, 1 << 16), (0, 1 << 17)
Z, X, Y, W = ((-1 - tensor, 0) for tensor in range(4))
CUBE, FIRST, SECOND = 1, 2, 4
F322F16, REQ8, VREQ8 = 1, 7, 8
SIGNED = 1 << 46


def step(call, dtype="float16", dst=L1, src=L1, *fields, on=CUBE):
    head = CALLS.split().index(call), TYPES.split().index(dtype), *dst, *src, *map(int, fields)
    return [*head, *[0] * (31 - len(head)), on]


@cache
def kernel(cores):
    return npusim.compile(SOURCE, defines={"CORES": cores})


def launch(steps, z, *inputs, soc="910b"):
    table = np.zeros((48, 32), np.int64)
    table[: len(steps)] = steps
    tensors = [z, *map(np.ascontiguousarray, inputs), *[None] * (3 - len(inputs))]
    cores = "__mix__(1, 2)" if soc == "950" else "__mix__(1, 1)"
    return npusim.launch(kernel(cores), [*tensors, table.tobytes()], soc=soc, cores=1)


def result(steps, shape, dtype, *inputs, soc="910b"):
    z = np.zeros(shape, dtype)
    warnings = launch(steps, z, *inputs, soc=soc).warnings
    assert not warnings, str(warnings[0])
    return z


def fault_of(steps, *inputs, soc="910b"):
    with pytest.raises(npusim.KernelError) as caught:
        launch(steps, np.zeros(4096, np.float32), *inputs, soc=soc)
    return str(caught.value)


def up(length, multiple):
    return -(-length // multiple) * multiple


def line_of(dtype):
    return (
        64
        if dtype in ("int4", "float4")
        else 32
        if "8" in dtype
        else 32 // as_dtype(dtype).itemsize
    )


def stored(values, dtype):
    if dtype != "int4":
        return values.astype(as_dtype(dtype))
    return (values[:, 0::2] & 15 | values[:, 1::2] << 4).astype(np.uint8)


def numbers(seed, *shape):
    return np.random.default_rng(seed).integers(-7, 8, shape)


def staged(dst, src, dtype, rows, columns, height):
    columns //= 1 + (line_of(dtype) == 64)
    return step("nd2nz", dtype, dst, src, 1, rows, columns, 0, columns, height, 1, 0)


def image(dst, src, dtype, height, width, channels, rows, columns, *rest, repeat=(0, 1, 0, 0)):
    """`rest` goes on from kStartPt, as LoadData3DParamsV2 has it; then the pads and their value."""
    fields = [0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0]
    fields[: len(rest)] = rest
    return step(
        "load_image", dtype, dst, src, height, width, channels, columns, rows, *fields, *repeat
    )


def as_it_lies(dst, l1, src, dtype, lines, k, soc="910b"):
    """Loads a matrix whose rows run along k."""
    down, across = up(lines, 16) // 16, up(k, line_of(dtype)) // line_of(dtype)
    steps = [staged(l1, src, dtype, lines, k, 16 * down)]
    if soc == "950":
        return [*steps, step("load_matrix", dtype, dst, l1, 0, 0, down, across, down, down)]
    if dst == B:
        return [*steps, step("load", dtype, dst, l1, 0, down * across, 1)]
    rows = ((dst[0], 512 * across * row) for row in range(down))
    return steps + [step("load", dtype, to, l1, row, across, down) for row, to in enumerate(rows)]


def product(dtype, m, k, n, call="mmad", aligns_k=False):
    accumulator = "int32" if "int" in dtype else "float32"
    return [
        step(call, dtype, C, C, m, n, k, 0, call != "mmad_bias", aligns_k),
        step("store", accumulator, Z, C, n, m, up(m, 16), n, 0, 0, 0, 1),
    ]


def operands(dtype, m, k, n, soc="910b"):
    return as_it_lies(A, L1, X, dtype, m, k, soc) + as_it_lies(B, L1_B, Y, dtype, n, k, soc)
