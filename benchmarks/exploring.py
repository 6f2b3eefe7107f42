"""How near the default search and the default tilings come to the best.

Usage: python -m benchmarks.exploring [--results FILE]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import npusim
from npusim.base.tensors import parse_spec
from npusim.ops.registry import find_operator
from npusim.ops.samples import complete_inputs

SEEDS = range(5)
SEARCH_GAP, DEFAULT_GAP, LEAST_TILINGS = 0.02, 0.10, 40
RESIZE = "UpsampleBicubic2dAA"
FLOAT8 = {"to": "FLOAT8_143"}


def split(axis, *sizes):
    return {"size_splits": list(sizes), "split_dim": axis, "num_split": len(sizes)}


# The operator, the chip, its first inputs (which imply the others), and its attributes.
PROBLEMS = [
    ("IsClose", "950", ["201x531:float16"] * 2, {}),
    ("IsClose", "kirin", ["7x1x501:float32", "29x501:float32"], {}),
    ("SplitV", "910b", ["256x1024:float16"], split(1, 256, 256, 512)),
    ("SplitV", "kirin", ["613x85:float32"], split(1, 4, 1, 80)),
    ("Pow2ScaleThenCast", "910b", ["77777:float32"], FLOAT8),
    ("Pow2ScaleThenCast", "kirin", ["333x515:float16"], {"to": "FLOAT8_152"}),
    ("IFMR", "950", ["50003:float32"], {"search_step": 0.1}),
    ("IFMR", "kirin", ["61x1001:float16"], {"search_step": 0.1}),
    (RESIZE, "910b", ["1x3x135x241:float32"], {"output_size": [56, 56]}),
    (RESIZE, "kirin", ["1x2x45x63:float16"], {"output_size": [96, 101]}),
    ("MatMul", "950", ["256x512:float16", "512x384:float16"], {}),
    ("MatMul", "kirin", ["250x333:float16", "333x401:float16"], {}),
    ("Softmax", "910b", ["129x1000:float16"], {}),
    ("Add", "950", ["512x512:float32"] * 2, {}),
]
LARGE = [
    ("IsClose", ["4096x4096:float16"] * 2, {}),
    ("SplitV", ["4096x4096:float16"], split(1, 1024, 1024, 2048)),
    ("Pow2ScaleThenCast", ["4096x4096:float16"], FLOAT8),
    (RESIZE, ["1x3x1080x1920:float32"], {"output_size": [224, 224]}),
    ("IFMR", ["1048576:float32"], {}),
]


def problem_of(name, shapes, attrs):
    """The first three arguments of `run`, for timing alone."""
    op = find_operator(name)
    given = dict(zip(op._definition.inputs, map(parse_spec, shapes), strict=False))
    return op, *complete_inputs(op, given, attrs)


def explore(name, chip, shapes, attrs, **options):
    return npusim.explore(*problem_of(name, shapes, attrs), soc=chip, unregistered=True, **options)


def quality(results):
    """The searches read their trials from the exhaustive one's file, which changes no answer."""
    print("| Operator | Input | Chip | Legal | Trials | Search, seed 0 | Worst seed | Default |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    missed = 0
    for problem in PROBLEMS:
        full = explore(*problem, exhaustive=True, results=results)
        searches = [explore(*problem, seed=seed, results=results, workers=1) for seed in SEEDS]
        gaps = [each.best.cycles / full.best.cycles - 1 for each in searches]
        default_gap = full.gain(full.best) - 1
        missed += gaps[0] > SEARCH_GAP or default_gap > DEFAULT_GAP or full.legal < LEAST_TILINGS
        missed += len(full.failures) + len(full.rejected)
        name, chip, shapes, _ = problem
        print(
            f"| {name} | {shapes[0]} | {chip} | {full.legal} | {len(searches[0].trials)} | "
            f"+{gaps[0]:.1%} | +{max(gaps):.1%} | +{default_gap:.1%} |",
            flush=True,
        )
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", help="keep the exhaustive trials, to carry on from them")
    with tempfile.TemporaryDirectory() as folder:
        return bool(quality(parser.parse_args().results or Path(folder) / "results.jsonl"))


if __name__ == "__main__":
    sys.exit(main())
