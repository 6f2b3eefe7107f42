"""The simulator's speed, each figure beside its yardstick from the same run.

Usage: python -m benchmarks.speed [NAME ...]
"""

import importlib.util
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
import simpy

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import builtin_operators
from npusim.ops.running import run_job
from npusim.ops.samples import complete_inputs, with_random_values

SHORT_ROUNDS = 15  # A busy spell of the machine can outlast a few rounds of a short work.


class Row(NamedTuple):
    work: str
    ours: str
    yardstick: str
    ratio: float
    target: float


@npusim.kernel
def add(core, x, y, z, *, tile=8192, buffers=2):
    xs = core.in_queue("x", tile, x.dtype, buffers)
    ys = core.in_queue("y", tile, y.dtype, buffers)
    zs = core.out_queue("z", tile, z.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a, b = xs.load(x[part]), ys.load(y[part])
        c = zs.alloc(a.shape)
        core.add(c, a, b)
        xs.free(a)
        ys.free(b)
        zs.store(z[part], c)


def best_seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """The works take turns, so that a busy moment hits them alike."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for at, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[at] = min(best[at], time.perf_counter() - start)
    return best


def instruction() -> Iterator[Row]:
    timeouts, tensors = 500_000, [npusim.TensorSpec(2**26, "float16")] * 3

    def bare_timeouts() -> None:
        env = simpy.Environment()
        env.process(env.timeout(1) for _ in range(timeouts))
        env.run()

    ours, theirs = best_seconds(
        lambda: npusim.launch(add, tensors, soc="910b", check="off"),
        bare_timeouts,
        rounds=SHORT_ROUNDS,
    )
    each_us, unit_us = ours / (4 * 2**26 // 8192) * 1e6, theirs / timeouts * 1e6
    work = "add, timing only: one copy or compute instruction"
    yield Row(
        work, f"{each_us:.1f} us", f"a SimPy timeout, {unit_us:.2f} us", each_us / unit_us, 12
    )


def values() -> Iterator[Row]:
    x, y, z = np.random.default_rng(0).standard_normal((3, 2**24), np.float32).astype(np.float16)
    checked, unchecked, numpy = best_seconds(
        lambda: npusim.launch(add, [x, y, z], soc="910b"),
        lambda: npusim.launch(add, [x, y, z], soc="910b", check="off"),
        lambda: x + y,
        rounds=SHORT_ROUNDS,
    )
    work, ours = "add on 2^24 float16, with values and checks", f"{checked:.2f} s"
    yield Row(work, ours, f"NumPy's x + y, {numpy:.2f} s", checked / numpy, 2.5)
    yield Row("the same", ours, f"checks off, {unchecked:.2f} s", checked / unchecked, 2)


def matmul() -> Iterator[Row]:
    if not importlib.util.find_spec("triton"):
        print('MatMul needs Triton as its yardstick: pip install ".[benchmark]"', file=sys.stderr)
        return
    os.environ["TRITON_INTERPRET"] = "1"
    from benchmarks.triton_matmul import interpret

    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024)).astype(np.float16)
    ours, theirs = best_seconds(
        lambda: npusim.run("MatMul", [a, b], soc="910b"), lambda: interpret(a, b)
    )
    work = "MatMul at 1024 cubed, with values and checks"
    yield Row(work, f"{ours:.2f} s", f"Triton's interpreter, {theirs:.2f} s", ours / theirs, 0.5)


def _problems(n: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Each is large enough at n = 1 to keep all cores busy."""
    matrix = (2048 * n, 2048)
    split = {"size_splits": [1000, 8, -1], "split_dim": 1, "num_split": 3}
    return {
        "IFMR": ({"data": 2**19 * n}, {}),
        "SplitV": ({"x": matrix}, split),
        "UpsampleBicubic2dAA": ({"x": (n, 3, 1080, 1920)}, {"output_size": [224, 224]}),
        "Pow2ScaleThenCast": ({"input": matrix}, {"to": "FLOAT8_143"}),
        "IsClose": ({"x1": matrix, "x2": matrix}, {}),
    }


def _seconds_and_bytes(name: str, n: int) -> tuple[float, int]:
    op, (shapes, attrs) = builtin_operators()[name], _problems(n)[name]
    given = {key: npusim.TensorSpec(shape, "float32") for key, shape in shapes.items()}
    job = make_job(op, *complete_inputs(op, given, attrs), npusim.load_soc("950"))
    job = with_random_values(op, job, 0)
    (seconds,) = best_seconds(lambda: run_job(op, job), rounds=2)
    tracemalloc.start()
    run_job(op, job)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak_bytes


def scaling() -> Iterator[Row]:
    for name in _problems(1):
        (small_s, small_b), (large_s, large_b) = (_seconds_and_bytes(name, n) for n in (1, 10))
        work = f"{name} at ten times the size"
        yield Row(f"{work}: time", f"{large_s:.2f} s", f"{small_s:.2f} s", large_s / small_s, 12)
        sizes = f"{large_b / 1e6:.0f} MB", f"{small_b / 1e6:.0f} MB"
        yield Row(f"{work}: memory", *sizes, large_b / small_b, 12)


def _peak_bytes_of_a_huge_add() -> int:
    npusim.launch(add, [npusim.TensorSpec(2**31, "float16")] * 3, soc="910b", check="off")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def memory() -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        peak_gb = pool.submit(_peak_bytes_of_a_huge_add).result() / 1e9
    yield Row("add, timing only, on tensors of 4 GiB", f"{peak_gb:.2f} GB", "1 GB", peak_gb, 1)


def startup() -> Iterator[Row]:
    def process(*arguments: str) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    names = list(builtin_operators())
    runs = [process("-m", "npusim", "run", name) for name in names]
    imports, *times = best_seconds(process("-c", "import numpy, simpy, rich.console"), *runs)
    slowest, name = max(zip(times, names, strict=True))
    yardstick = f"1 s; importing NumPy, SimPy and Rich takes {imports:.2f} s"
    yield Row(
        f"`npusim run` on the slowest example ({name})", f"{slowest:.2f} s", yardstick, slowest, 1
    )


BENCHMARKS = {
    each.__name__: each for each in (instruction, values, matmul, scaling, memory, startup)
}


def print_table(rows: Iterable[Row]) -> bool:
    """Returns whether any misses its target."""
    print("| Work | npusim | Yardstick | Ratio | Target |\n|---|--:|---|--:|--:|")
    missed = False
    for work, ours, yardstick, ratio, target in rows:
        print(f"| {work} | {ours} | {yardstick} | {ratio:#.3g} | {target:g} |", flush=True)
        missed |= ratio > target
    return missed


def main() -> int:
    return print_table(row for name in sys.argv[1:] or BENCHMARKS for row in BENCHMARKS[name]())


if __name__ == "__main__":
    sys.exit(main())
