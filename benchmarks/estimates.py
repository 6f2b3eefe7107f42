"""How near estimates come to the exact run, and how much quicker they are.

Usage: python -m benchmarks.estimates [speed] [error] [OPERATOR ...]
"""

import sys
from collections.abc import Collection, Iterator

import npusim
from benchmarks.exploring import FLOAT8, RESIZE, problem_of, split
from benchmarks.speed import Row, add, best_seconds, print_table
from npusim.ops.registry import builtin_operators

MOST_ERROR = 0.03
CHIPS = "910b", "950", "kirin"
ELEMENTWISE = "70001x9001:float16"
PROBLEMS = {
    "Add": ([ELEMENTWISE] * 2, {}),
    "Sub": (["131x2999x2003:float16", "2999x2003:float16"], {}),
    "Mul": ([ELEMENTWISE, "9001:float16"], {}),
    "IsClose": (["12007x8009:float16"] * 2, {}),
    "Pow2ScaleThenCast": (["39019x9001:float16"], FLOAT8),
    "SplitV": (["500009x3001:float16"], split(1, 700, 24, -1)),
    "IFMR": (["50000017:float32"], {"search_step": 0.1}),
    RESIZE: (["113x3x719x1283:float32"], {"output_size": [301, 299]}),
    "MatMul": (["7001x3003:float16", "3003x9005:float16"], {}),
    "Softmax": (["50021x3001:float16"], {}),
    "RmsNorm": (["30011x5003:float16", "5003:float16"], {}),
}


def speed() -> Iterator[Row]:
    def estimate_of_add(elements: int) -> object:
        tensors = [npusim.TensorSpec(elements, "float16")] * 3
        return lambda: npusim.launch(add, tensors, soc="910b", estimate=True)

    large, small = best_seconds(estimate_of_add(100 * 2**26), estimate_of_add(2**26))
    work = "An estimate of add at 100 times 2^26 elements"
    yield Row(work, f"{large:.2f} s", f"at 2^26, {small:.2f} s", large / small, 3)

    product = problem_of("MatMul", ["12288x8192:float16", "8192x12288:float16"], {})
    ours, exact = best_seconds(
        lambda: npusim.run(*product, soc="910b", estimate=True),
        lambda: npusim.run(*product, soc="910b"),
        rounds=2,
    )
    work = "An estimate of MatMul 12288 x 8192 x 12288"
    yield Row(work, f"{ours:.2f} s", f"the exact run, {exact:.2f} s", ours / exact, 0.125)


def error(names: Collection[str]) -> bool:
    """Each cell has the error, and the share that was simulated. Returns whether any misses."""
    print(f"| Operator | First input | {' | '.join(CHIPS)} |\n|---|---|--:|--:|--:|")
    worst = 0.0
    for name, op in builtin_operators().items():
        if names and name not in names:
            continue
        usual = [ELEMENTWISE] * len(op._definition.example), op._definition.example_attrs
        shapes, attrs = PROBLEMS.get(name, usual)
        problem, cells = problem_of(name, shapes, attrs), []
        for chip in CHIPS:
            exact = npusim.run(*problem, soc=chip, unregistered=True, check="off")
            run = npusim.run(*problem, soc=chip, unregistered=True, estimate=True)
            worst = max(worst, abs(off := run.cycles / exact.cycles - 1))
            share = run.estimate.simulated_share
            cells.append(f"{off:+.1%} from {share:.1%}" if share < 1 else "ran whole")
        print(f"| {name} | {shapes[0]} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe worst error is {worst:.1%}; the target is {MOST_ERROR:.0%}.")
    return worst > MOST_ERROR


def main() -> int:
    words = set(sys.argv[1:])
    missed = print_table(speed()) if "speed" in words or not words else False
    return missed | error(words - {"speed", "error"}) if words != {"speed"} else missed


if __name__ == "__main__":
    sys.exit(main())
