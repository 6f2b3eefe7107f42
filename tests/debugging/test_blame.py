"""A WRONG verdict says who stored the wrong elements."""

import json

import pytest
from support import cli

# 1,000 elements in tiles of 128, dealt to 4 cores. The last tile has 104, and is core 3's second.
SOURCE = """
import npusim

def store(core, y, t):
    core.copy(y, t)

@npusim.kernel
def doubling(core, x, y):
    t = core.buffer("t", 128, "float32")
    for tile in range(core.index, 8, 4):
        part = slice(128 * tile, min(128 * tile + 128, 1000))
        u = t[: part.stop - part.start]
        core.copy(u, x[part])
        core.barrier()
        core.muls(u, u, 2)
        if {when}:
            core.duplicate(u[{lanes}], 1000)
        core.barrier()
        store(core, y[part], u)
        core.barrier()

@npusim.operator
class Double:
    inputs, outputs = ("x",), ("y",)
    dtypes = ("float32",)

    def infer(self, job):
        return [job.inputs[0]]

    def reference(self, x):
        return 2 * x

    def launch(self, job, tiling):
        return npusim.Launch(doubling, cores=4)
"""


def ran(tmp_path, capsys, when, lanes, *options):
    (tmp_path / "double.py").write_text(SOURCE.format(when=when, lanes=lanes))
    return cli(capsys, "run", tmp_path / "double.py", "-i", "x=1000:float32", *options)


@pytest.mark.parametrize(
    ("when", "lanes", "first", "core", "tiles", "shared", "words"),
    [
        ("core.index == 1", ":", 128, 1, 2, ["core"], "a core (vector core 1)"),
        ("tile == 2", "8:16", 264, 2, 1, ["core", "tile"], "store 1 of its core's 2"),
        ("tile == 7", ":", 896, 3, 1, ["core", "tile", "tail"], "up to 104 elements"),
        ("tile < 7", "120:", 120, 0, 7, ["tail"], "the end of each of their tiles"),
        ("tile in (4, 5)", ":8", 512, 0, 2, ["tail"], "the last tile of a core"),
        ("True", ":8", 0, 0, 8, [], "no core, tile or tail; they are in 8 of 8 tiles"),
    ],
)
def test_what_the_wrong_ones_share(
    when, lanes, first, core, tiles, shared, words, tmp_path, capsys
):
    status, output, errors = ran(tmp_path, capsys, when, lanes, "--json")
    assert status == 1, errors
    (record,) = json.loads(output)
    blame = record["blame"]
    assert (blame["index"], blame["core"]) == ([first], f"vector core {core}")
    assert (blame["tiles"], blame["shared"]) == (tiles, shared)
    assert words in blame["pattern"]
    assert blame["location"]["source"] == "core.copy(y, t)"
    assert [each["source"] for each in blame["location"]["callers"]] == ["store(core, y[part], u)"]


def test_explore_blames_too(tmp_path, capsys):
    (tmp_path / "double.py").write_text(SOURCE.format(when="tile == 7", lanes=":"))
    _, output, errors = cli(capsys, "explore", tmp_path / "double.py", "-i", "x=1000:float32")
    assert "vector core 3 stored it at" in " ".join((output + errors).split())


def test_the_report_cites_the_store_and_a_right_run_has_no_blame(tmp_path, capsys):
    output = " ".join(ran(tmp_path, capsys, "tile == 7", ":")[1].split())
    assert "vector core 3 stores y[896] 5 | core.copy(y, t) called from" in output
    assert json.loads(ran(tmp_path, capsys, "False", ":", "--json")[1])[0]["blame"] is None
