"""The yardstick for MatMul: a tiled kernel on Triton's interpreter, which gives values only."""

import numpy as np
import torch
import triton
import triton.language as tl

TILE = 128


@triton.jit
def _square_matmul(a, b, c, size: tl.constexpr, tile: tl.constexpr):
    steps = tl.arange(0, tile)
    rows = (tl.program_id(0) * tile + steps)[:, None] * size
    columns = (tl.program_id(1) * tile + steps)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for k in range(0, size, tile):
        left = tl.load(a + rows + (k + steps)[None, :])
        total += tl.dot(left, tl.load(b + (k + steps)[:, None] * size + columns))
    tl.store(c + rows + columns, total.to(tl.float16))


def interpret(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    c, tiles = np.empty_like(a), len(a) // TILE
    _square_matmul[tiles, tiles](*map(torch.from_numpy, (a, b, c)), len(a), TILE)
    return c
