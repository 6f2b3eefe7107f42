"""softmax(q @ k.T / sqrt(d)) @ v over a short context. docs/attention.md tunes it."""

import numpy as np

import npusim
from npusim import library

TILE = 64  # Queries in one round of an AI Core.
SCORES_READY, SHARES_READY = 0, 1  # Cross-core flags.


def multiplier(core, name, right):
    """Keeps `right` in L0B, and returns a function that stores `left @ right`."""
    inner, columns = right.shape
    is_transposed = right.strides[0] < right.strides[1]
    stored = right.T if is_transposed else right
    panel = core.buffer(f"{name} panel", stored.shape, "float16", "L1")
    b = core.buffer(f"{name} right", right.shape, "float16", "L0B")
    staged = core.queue(f"{name} staged", (TILE, inner), "float16", memory="L1")
    lefts = core.queue(f"{name} left", (TILE, inner), "float16", memory="L0A")
    results = core.queue(name, (TILE, columns), "float32", memory="L0C")
    core.copy(panel, stored)
    core.set_flag("MTE2_MTE1", 0)
    core.wait_flag("MTE2_MTE1", 0)
    core.copy(b, panel.T if is_transposed else panel)

    def multiply(result, left):
        tile = staged.load(left)
        a = lefts.load(tile)
        staged.free(tile)
        c = results.alloc()
        core.mmad(c, a, b)
        lefts.free(a)
        results.enque(c)
        core.fixpipe(result, results.deque())
        results.free(c)

    return multiply


def on_the_cube(core, rounds, q, k, v, y, scores, shares, ahead):
    times_keys, times_values = multiplier(core, "qk", k.T), multiplier(core, "pv", v)
    for turn in range(len(rounds) + ahead):
        if turn < len(rounds):
            rows = rounds[turn]
            times_keys(scores[rows], q[rows])
            core.cross_core_set_flag(SCORES_READY, "FIX")
        if turn >= ahead:
            rows = rounds[turn - ahead]
            core.cross_core_wait_flag(SHARES_READY)
            times_values(y[rows], shares[rows])


def on_a_vector_core(core, rounds, scores, shares, scale, at_once):
    height, width = TILE // 2, scores.shape[1]
    loads = core.in_queue("scores", (height, width), "float32")
    stores = core.out_queue("shares", (height, width), "float16")
    work = core.buffer("work", (at_once, width), "float32")
    for rows in rounds:
        first = rows.start + core.index % 2 * height
        core.cross_core_wait_flag(SCORES_READY)
        s, p = loads.load(scores[first : first + height]), stores.alloc()
        for row in range(0, height, at_once):
            core.muls(work, s[row : row + at_once], scale)
            library.softmax(core, work, work)
            core.cast(p[row : row + at_once], work)
        loads.free(s)
        stores.store(shares[first : first + height], p)
        core.cross_core_set_flag(SHARES_READY, "MTE3")


@npusim.kernel(kind="mix")
def attention(core, q, k, v, y, scores, shares, *, at_once, ahead):
    each = 1 if core.has_cube else 2  # Cores of this kind in an AI Core.
    starts = range(core.index // each * TILE, len(q), core.count // each * TILE)
    rounds = [slice(start, start + TILE) for start in starts]
    if core.has_cube:
        on_the_cube(core, rounds, q, k, v, y, scores, shares, ahead)
    else:
        on_a_vector_core(core, rounds, scores, shares, q.shape[1] ** -0.5, at_once)


@npusim.operator
class Attention:
    """One head, whose keys and values fit in L0B."""

    inputs, outputs, dtypes = ("q", "k", "v"), ("y",), ("float16",)
    example = {"q": "12288x64:float16", "k": "128x64:float16", "v": "128x64:float16"}

    def infer(self, job):
        q, k, v = job.inputs
        if q.ndim != 2 or q.shape[0] % TILE or not k.shape == v.shape == (128, q.shape[1]):
            raise npusim.InputError(f"it takes queries in {TILE}s and 128 keys, not {q}, {k}, {v}")
        return [q]

    def tiling(self, job, choose):
        choose("at_once", 1, (4, TILE // 2))
        choose("ahead", 0, (1, 2, 3))

    def launch(self, job, tiling):
        shape = job.inputs[0].shape[0], job.inputs[1].shape[0]
        workspaces = [npusim.Workspace(shape, "float32"), npusim.Workspace(shape, "float16")]
        return npusim.Launch(attention, params=tiling, extras=workspaces)

    def reference(self, q, k, v):
        scores = q.astype(np.float64) @ k.T / np.sqrt(q.shape[1])
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True) @ v
