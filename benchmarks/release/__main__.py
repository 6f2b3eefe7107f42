"""Each figure is a wall time, beside that of the same work at the first release.

Usage: python -m benchmarks.release [timing] [values] [explore]
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import npusim
from benchmarks.compare.__main__ import ROOT, git
from benchmarks.exploring import FLOAT8, LARGE, RESIZE, problem_of, split
from benchmarks.speed import Row, print_table

RELEASE = "021e3f9"
WORK = Path(__file__).with_name("work.py")
TIMED = [
    ("Add", [f"{2**28}:float16"] * 2, {}),
    ("MatMul", ["4096x4096:float16"] * 2, {}),
]
TEN_TIMES = [
    ("IFMR", [f"{10 * 2**19}:float32"], {}),
    ("SplitV", ["20480x2048:float32"], split(1, 1000, 8, -1)),
    (RESIZE, ["10x3x1080x1920:float32"], {"output_size": [224, 224]}),
    ("Pow2ScaleThenCast", ["20480x2048:float32"], FLOAT8),
    ("IsClose", ["20480x2048:float32"] * 2, {}),
]


def now_and_then(released: str, *work: object, turns: int = 4) -> list[dict]:
    """The quickest of each. They take turns, so that a busy spell hits them alike."""

    def measure(tree: object) -> dict:
        command = [sys.executable, "-P", WORK, json.dumps(work)]
        env = {**os.environ, "PYTHONPATH": str(tree), "OPENBLAS_NUM_THREADS": "1"}
        return json.loads(subprocess.check_output(command, env=env))

    pairs = [(measure(ROOT), measure(released)) for _ in range(turns)]
    return [min(each, key=itemgetter("seconds")) for each in zip(*pairs, strict=True)]


def row(work: str, ours: float, theirs: float, target: float) -> Row:
    return Row(work, f"{ours:.2f} s", f"at {RELEASE}, {theirs:.2f} s", ours / theirs, target)


def timing(released: str) -> Iterator[Row]:
    for name, shapes, attrs in TIMED:
        now, then = now_and_then(released, "timing", name, "910b", shapes, attrs)
        yield row(
            f"{name} on {shapes[0]}, timing with checks", now["seconds"], then["seconds"], 0.4
        )


def values(released: str) -> Iterator[Row]:
    for name, shapes, attrs in TEN_TIMES:
        now, then = now_and_then(released, "values", name, "950", shapes, attrs)
        yield row(f"{name} on {shapes[0]}, with values", now["seconds"], then["seconds"], 0.5)


def explore(released: str) -> Iterator[Row]:
    """The model has changed since, so the release's winner is timed on today's."""
    ours = theirs = worst = 0
    for chip in ("910b", "950", "kirin"):
        for name, shapes, attrs in LARGE:
            now, then = now_and_then(released, "explore", name, chip, shapes, attrs, turns=1)
            options = {"soc": chip, "tiling": then["tiling"], "unregistered": True, "check": "off"}
            ratio = now["cycles"] / npusim.run(*problem_of(name, shapes, attrs), **options).cycles
            times = f"{now['seconds']:.1f} s against {then['seconds']:.1f} s"
            print(f"{name} on {chip}: {times}; the winner takes {ratio - 1:+.1%}", file=sys.stderr)
            ours, theirs, worst = ours + now["seconds"], theirs + then["seconds"], max(worst, ratio)
    yield row(f"The {3 * len(LARGE)} large explorations together", ours, theirs, 0.25)
    yield Row("The worst of their winners", "its cycles", "the release's winner", worst, 1.02)


def main() -> int:
    benchmarks = {each.__name__: each for each in (timing, values, explore)}
    with TemporaryDirectory() as released:
        subprocess.run(["tar", "-xC", released], input=git("archive", RELEASE), check=True)
        chosen = [benchmarks[name] for name in sys.argv[1:] or benchmarks]
        return print_table(each for benchmark in chosen for each in benchmark(released))


if __name__ == "__main__":
    sys.exit(main())
