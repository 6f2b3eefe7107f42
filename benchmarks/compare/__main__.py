"""Runs every operator at two commits, with the older one's tilings, and lists what differs.

Exits with 1 if anything does. A commit's records are kept in the user's cache folder.
"""

import argparse
import hashlib
import os
import pickle
import subprocess
import sys
from collections import Counter
from itertools import product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.compare.problems import CHIPS, PROBLEMS

ROOT = Path(__file__).parents[2]
RECORDER = Path(__file__).with_name("recording.py")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "npusim", "compare")

Group = tuple[str, str]  # An operator and a chip.


def git(*arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", ROOT, *arguments], stdout=subprocess.PIPE, check=False)
    if done.returncode:  # Git has said why.
        sys.exit(2)
    return done.stdout


def records_of(commit: str | None, cases: dict[Group, list | None]) -> dict[Group, list[dict]]:
    """Without a commit, the working tree's. A group without cases has them chosen."""
    with TemporaryDirectory() as scratch:
        tree, folder = ROOT, Path(scratch)
        if commit:
            tree = Path(scratch)
            folder = CACHE / git("rev-parse", "--verify", f"{commit}^{{tree}}").decode().strip()
            folder.mkdir(parents=True, exist_ok=True)
        paths, missing = {}, []
        for (op, chip), given in cases.items():
            request = op, chip, PROBLEMS[op], given
            key = hashlib.sha256(RECORDER.read_bytes() + repr(request).encode()).hexdigest()[:16]
            paths[op, chip] = path = folder / f"{op}-{chip}-{key}.pickle"
            if not path.exists():
                missing.append((*request, path))
        if missing:
            if commit:
                subprocess.run(["tar", "-xC", tree], input=git("archive", commit), check=True)
            # With more threads, the order of a matrix product's sums may vary.
            env = {**os.environ, "PYTHONPATH": str(tree), "OPENBLAS_NUM_THREADS": "1"}
            command = [sys.executable, "-P", RECORDER]
            subprocess.run(command, input=pickle.dumps(missing), env=env, check=True)
        return {group: pickle.loads(path.read_bytes()) for group, path in paths.items()}


def first_difference(old: list[tuple], new: list[tuple]) -> str:
    """The earliest instruction that differs, taking each core's in program order."""
    firsts = []
    for core in dict.fromkeys(row[0] for row in old + new):
        pairs = zip_longest(*([row[1:] for row in rows if row[0] == core] for rows in (old, new)))
        for at, pair in enumerate(pairs):
            if pair[0] != pair[1]:
                firsts.append((min(row[2] for row in pair if row), core, at, pair))
                break
    if not firsts:
        return "every instruction is the same"
    _, core, at, pair = min(firsts)
    before, after = (
        "{} (issue {}, start {}, release {}, end {})".format(*row) if row else "nothing"
        for row in pair
    )
    return f"{core}, instruction {at}: {before} -> {after}"


def differences(old: dict, new: dict) -> dict[str, str]:
    """By what differs. Two errors agree if they are of one class."""
    if "error" in old or "error" in new:
        before, after = (each.get("error", "runs") for each in (old, new))
        agree = before.partition(":")[0] == after.partition(":")[0]
        return {} if agree else {"error": f"{before} -> {after}"}
    found = {}
    if old["cycles"] != new["cycles"]:
        change = new["cycles"] / old["cycles"] - 1
        found["cycles"] = f"{old['cycles']:,} -> {new['cycles']:,} ({change:+.2%})"
    if old["outputs"] != new["outputs"]:
        found["outputs"] = f"{old['outputs']} -> {new['outputs']}"
    if old["trace"] != new["trace"]:
        found["trace"] = first_difference(old["rows"], new["rows"])
    return found


def as_command(op: str, chip: str, case: dict) -> str:
    attrs = [f"-a {name}={value}".replace(", ", ",") for name, value in case["attrs"].items()]
    tiling = [f"-t {name}={value}" for name, value in case["tiling"].items()]
    return " ".join([op, *case["inputs"], *attrs, *tiling, "--soc", chip, "--cache", case["cache"]])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("old", help="a commit")
    parser.add_argument("new", nargs="?", help="a commit; by default the working tree")
    parser.add_argument("--op", nargs="+", choices=PROBLEMS, default=PROBLEMS, metavar="NAME")
    parser.add_argument("--soc", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--limit", type=int, default=3, help="runs listed for each op and chip")
    options = parser.parse_args()

    old = records_of(options.old, dict.fromkeys(product(options.op, options.soc)))
    new = records_of(options.new, {key: [each["case"] for each in old[key]] for key in old})
    counts: Counter[str] = Counter()
    for group in old:
        compared = [
            (a["case"], differences(a, b)) for a, b in zip(old[group], new[group], strict=True)
        ]
        differing = [(case, found) for case, found in compared if found]
        counts.update(kind for _, found in differing for kind in found)
        if differing:
            print("{} on {}: {} of {} runs differ".format(*group, len(differing), len(compared)))
        for case, found in differing[: options.limit]:
            print(f"  {as_command(*group, case)}")
            print(*(f"    {kind}: {text}" for kind, text in found.items()), sep="\n")
    tally = ", ".join(f"{kind} in {count}" for kind, count in counts.items())
    print(f"{sum(map(len, old.values()))} runs; differences: {tally or 'none'}")
    return 1 if counts else 0


if __name__ == "__main__":
    sys.exit(main())
