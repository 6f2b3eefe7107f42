"""Usage: python -m benchmarks.bounds [MODULE ...]"""

import importlib
import pkgutil
import sys

import npusim
from benchmarks import bounds


def main() -> int:
    names = [each.name for each in pkgutil.iter_modules(bounds.__path__) if each.name[0] != "_"]
    missed = 0
    print("| Operator | Problem | Chip | Bound, us | Simulated, us | Ratio | Allowed |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or names:
        module = importlib.import_module(f"{bounds.__name__}.{name}")
        for chip in ("910b", "950", "kirin"):
            soc = npusim.load_soc(chip)
            for op, label, inputs, attrs, bound_cycles, allowed in module.cases(soc):
                run = npusim.run(op, inputs, attrs, soc=soc, check="off", unregistered=True)
                ratio = run.cycles / bound_cycles
                missed += ratio > allowed
                times = f"{bound_cycles / soc.clock_mhz:,.1f} | {run.time_us:,.1f}"
                print(f"| {op} | {label} | {chip} | {times} | {ratio:.2f} | {allowed:g} |")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
