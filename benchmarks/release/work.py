"""Times one piece of work with whichever npusim is on the path, as a script in its own process.

Its argument is a JSON list: what to do, the operator, the chip, the first inputs, the attributes.
"""

import json
import sys
import time

import npusim
from npusim.base.tensors import parse_spec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.ops.samples import complete_inputs, with_random_values

ROUNDS = 2


def main() -> None:
    kind, name, chip, shapes, attrs = json.loads(sys.argv[1])
    op = find_operator(name)
    given = dict(zip(op._definition.inputs, map(parse_spec, shapes), strict=False))
    inputs, attrs = complete_inputs(op, given, attrs)
    if kind == "values":
        job = make_job(op, inputs, attrs, npusim.load_soc(chip))
        inputs = list(with_random_values(op, job, 0).arrays)
    call, seconds = npusim.explore if kind == "explore" else npusim.run, []
    for _ in range(1 if kind == "explore" else ROUNDS):
        start = time.perf_counter()
        done = call(op, inputs, attrs, soc=chip, unregistered=True)
        seconds.append(time.perf_counter() - start)
    tiling = done.best.tiling if kind == "explore" else None
    cycles = done.best.cycles if kind == "explore" else None
    print(json.dumps({"seconds": min(seconds), "tiling": tiling, "cycles": cycles}))


if __name__ == "__main__":
    main()
