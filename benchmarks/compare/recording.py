"""Records runs with whichever npusim is on the path, as a script in a process of its own.

Standard input has a pickled list of (operator, chip, problems, cases, file to write). Where `cases`
is None they are chosen here. Only that choice looks inside npusim; the runs use public calls.
"""

import hashlib
import pickle
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import npusim

SEEDED_TILINGS = 6
DRAWS = 8  # For each tiling wanted, since a draw may not fit the chip.


def make_inputs(op: str, texts: list[str]) -> list[np.ndarray]:
    rng, arrays = np.random.default_rng(0), []
    for text in texts:
        if literal := re.fullmatch(r"(\w+)\((.*)\)", text):
            arrays.append(np.array(int(literal[2]), literal[1]))
            continue
        dims, dtype = text.split(":")
        shape = [int(size) for size in dims.split("x")] if dims != "scalar" else []
        scale = 30 if "int" in dtype else 1
        values = np.asarray(scale * rng.standard_normal(shape))
        arrays.append(values.astype(npusim.TensorSpec(shape, dtype).dtype))
    if op == "IFMR":
        (data,) = arrays
        cumsum = np.histogram(data.astype(np.float32), 128)[0].cumsum().astype(np.int32)
        arrays += [data.min().reshape(1), data.max().reshape(1), cumsum]
    return arrays


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def record(op: str, soc: npusim.Soc, case: dict) -> dict:
    """A row is (core, instruction, issue, start, release, end)."""
    inputs = make_inputs(op, case["inputs"])
    options = {"tiling": case["tiling"], "cache": case["cache"], "unregistered": True}
    try:
        run = npusim.run(op, inputs, case["attrs"], soc=soc, **options)
    except Exception as error:
        return {"case": case, "error": f"{type(error).__name__}: {error}"}
    header, columns = run.trace.header, run.trace.columns
    cores = [f"{core.kind} {core.number}" for core in header.cores]
    names = [operation.name for operation in header.operations]
    times = [getattr(columns, name).tolist() for name in ("issue", "start", "release", "end")]
    rows = list(
        zip(
            [cores[at] for at in columns.core.tolist()],
            [names[at] for at in columns.operation.tolist()],
            *times,
            strict=True,
        )
    )
    rows.sort(key=lambda row: row[0])  # Stable, so each core keeps its program order.
    return {
        "case": {**case, "tiling": run.tiling},
        "cycles": run.cycles,
        "outputs": digest(*((each.shape, each.dtype.name, each.tobytes()) for each in run.outputs)),
        "trace": digest(rows),
        "rows": rows,
    }


def choose_and_record(op: str, soc: npusim.Soc, texts: list[str], attrs: dict) -> Iterator[dict]:
    """The default tiling, each other strategy, and seeded tilings, of which some start warm."""
    from npusim.ops.problems import choose_tiling, make_job
    from npusim.ops.registry import find_operator

    operator, rng = find_operator(op), random.Random(digest(op, soc.name, texts))
    try:
        job = make_job(operator, make_inputs(op, texts), attrs, soc, unregistered=True)
        strategies = choose_tiling(operator, job, {})._options.get("strategy", ())
    except npusim.InputError:  # The chip lacks the dtype.
        return

    def draw(tiling: dict) -> dict:
        options = choose_tiling(operator, job, tiling)._options
        name = next((name for name in options if name not in tiling), None)
        return draw({**tiling, name: rng.choice(options[name])}) if name else tiling

    case = {"inputs": texts, "attrs": attrs, "cache": "cold"}
    for pinned in ({}, *({"strategy": each} for each in strategies[1:])):
        yield record(op, soc, {**case, "tiling": pinned})
    for at in range(max(SEEDED_TILINGS, len(strategies))):
        pinned = {"strategy": strategies[at % len(strategies)]} if strategies else {}
        cache = "cold" if at % 2 else "warm"
        for _ in range(DRAWS):
            try:
                found = record(op, soc, {**case, "tiling": draw(pinned), "cache": cache})
            except npusim.InputError:
                continue
            if "error" not in found:
                yield found
                break


def main() -> None:
    for op, chip, problems, cases, path in pickle.load(sys.stdin.buffer):
        soc = npusim.load_soc(chip)
        if cases is None:
            records = [each for one in problems for each in choose_and_record(op, soc, *one)]
        else:
            records = [record(op, soc, case) for case in cases]
        draft = Path(f"{path}.{random.getrandbits(64):x}")
        draft.write_bytes(pickle.dumps(records))
        draft.replace(path)


if __name__ == "__main__":
    main()
