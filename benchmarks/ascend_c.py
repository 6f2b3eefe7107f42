"""The speed of building and running Ascend C, each figure beside its yardstick from the same run.

Usage: python -m benchmarks.ascend_c
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import simpy

import npusim
from benchmarks.speed import Row, add

EXAMPLE = Path(__file__).parents[1] / "docs" / "examples" / "leaky_relu.asc"
KERNELS = Path(__file__).with_name("kernels.asc")


def _cpu_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


def best_cpu_seconds(*works: Callable[[], object], rounds: int = 9) -> list[float]:
    """Of this process and its children, the compiler among them. The works take turns."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for at, work in enumerate(works):
            start = _cpu_seconds()
            work()
            best[at] = min(best[at], _cpu_seconds() - start)
    return best


def program() -> Iterator[Row]:
    def command(*arguments: object, cache: str = "") -> None:
        words, env = [sys.executable, "-m", "npusim", *map(str, arguments)], {"NPUSIM_CACHE": cache}
        subprocess.run(words, check=True, capture_output=True, env=os.environ | env)

    with tempfile.TemporaryDirectory() as scratch:
        first, cached, theirs = best_cpu_seconds(
            lambda: command("exec", EXAMPLE, cache=tempfile.mkdtemp(dir=scratch)),
            lambda: command("exec", EXAMPLE, cache=scratch),
            lambda: command("run", "SplitV"),
        )
    yardstick = f"`npusim run SplitV`, {theirs:.2f} s"
    work = "`npusim exec` on the example, with an empty cache"
    yield Row(work, f"{first:.2f} s", yardstick, first / theirs, 4)
    yield Row("the same, cached", f"{cached:.2f} s", yardstick, cached / theirs, 1.5)


def call() -> Iterator[Row]:
    size, kernel = 2**26, npusim.compile(KERNELS, "add")
    tensors = [npusim.TensorSpec(size, "float16")] * 3
    seconds = best_cpu_seconds(
        lambda: npusim.launch(kernel, [*tensors, size], soc="910b", check="off"),
        lambda: npusim.launch(add, tensors, soc="910b", check="off"),
    )
    ours_us, theirs_us = (each / (4 * size // 8192) * 1e6 for each in seconds)
    work = "add, timing only: one copy or compute instruction"
    yield Row(work, f"{ours_us:.1f} us", f"from Python, {theirs_us:.1f} us", ours_us / theirs_us, 1)


def scalars() -> Iterator[Row]:
    calls, kernel = 1_000_000, npusim.compile(KERNELS, "scalar_loop")

    def bare_timeouts() -> None:
        env = simpy.Environment()
        env.process(env.timeout(1) for _ in range(calls))
        env.run()

    def loop(step: int) -> Callable[[], object]:
        arguments = [np.zeros(8, np.int32), calls // 2, step]
        return lambda: npusim.launch(kernel, arguments, soc="910b", cores=1)

    *seconds, theirs = best_cpu_seconds(loop(0), loop(1), bare_timeouts, rounds=2)
    works = ("a million `GetValue` and `SetValue` calls, in order", "the same, at random places")
    for work, ours in zip(works, seconds, strict=True):
        yield Row(
            work, f"{ours:.2f} s", f"as many SimPy timeouts, {theirs:.2f} s", ours / theirs, 5
        )


def registers() -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal(2**24, np.float32)
    kernels = [npusim.compile(KERNELS, f"gelu<{choice}>") for choice in ("true", "false")]
    arguments = [x, np.empty_like(x), x.size]
    ours, theirs = best_cpu_seconds(
        *(partial(npusim.launch, kernel, arguments, soc="950") for kernel in kernels), rounds=3
    )
    work = "Gelu on 2^24 float32 as a register function, with values and checks"
    yield Row(work, f"{ours:.2f} s", f"by calls on memory, {theirs:.2f} s", ours / theirs, 3)


def main() -> int:
    print("| Work | npusim | Yardstick | Ratio | Target |\n|---|--:|---|--:|--:|")
    missed = 0
    for benchmark in (program, call, scalars, registers):
        for work, ours, yardstick, ratio, target in benchmark():
            print(f"| {work} | {ours} | {yardstick} | {ratio:.2f} | {target:g} |", flush=True)
            missed += ratio > target
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
