"""How quickly a trace of a million instructions is shown: `python -m benchmarks.viewer`.

Times are CPU time. The targets are 3 s for `npusim show` and 0.1 s for a key in `npusim view`.
"""

import asyncio
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import npusim
from benchmarks.speed import add
from npusim.ui.viewer import Viewer
from npusim.ui.views import View

INSTRUCTIONS, ROWS_PER_TILE, TILE = 1_000_000, 16, 2048
SHOW_SECONDS, KEY_SECONDS = 3.0, 0.1
KEYS = ("w", "d", "n", "n", "enter", "right", "down", "right_square_bracket", "s", "0")


def show_seconds(path: Path, view: str) -> float:
    """The whole command, from the start of Python."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    command = sys.executable, "-m", "npusim", "show", str(path), "--view", view
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return spent() - before


async def key_seconds(path: Path) -> dict[str, float]:
    """Each key in each view, up to the repainted screen of 200 x 50."""
    seconds: dict[str, float] = {}
    async with Viewer(npusim.Trace.load(path)).run_test(size=(200, 50)) as pilot:
        await pilot.pause()
        for number, view in enumerate(View, 1):
            for key in (each for other in KEYS for each in (str(number), other)):
                before = time.process_time()
                await pilot.press(key)
                await pilot.pause()
                name = f"{key} in {view}"
                seconds[name] = max(seconds.get(name, 0), time.process_time() - before)
    return seconds


def main() -> int:
    missed = False
    spec = npusim.TensorSpec((-(-INSTRUCTIONS // ROWS_PER_TILE) * TILE,), "float16")
    for cores in (48, 1):
        trace = npusim.launch(
            add, [spec] * 3, soc="910b", cores=cores, params={"tile": TILE}, check="off"
        ).trace
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "large.npz")
            trace.save(path)
            summary, every = (show_seconds(path, view) for view in ("summary", "all"))
            keys = asyncio.run(key_seconds(path))
        slowest = max(keys, key=lambda key: keys[key])
        median = sorted(keys.values())[len(keys) // 2]
        print(f"{len(trace):,} instructions, cores={cores}")
        print(f"  show: {summary:.2f} s; all views: {every:.2f} s")
        print(f"  key: median {median:.3f} s; slowest {keys[slowest]:.3f} s ({slowest})")
        missed |= max(summary, every) > SHOW_SECONDS or keys[slowest] > KEY_SECONDS
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
