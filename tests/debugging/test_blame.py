"""A WRONG verdict says who stored the wrong elements."""

import json

import numpy as np
import pytest
from support import cli

import npusim
from npusim.trace.stores import blame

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
    found = record["blame"]
    assert (found["index"], found["core"]) == ([first], f"vector core {core}")
    assert (found["tiles"], found["shared"]) == (tiles, shared)
    assert words in found["pattern"]
    assert found["location"]["source"] == "core.copy(y, t)"
    assert [each["source"] for each in found["location"]["callers"]] == ["store(core, y[part], u)"]


@pytest.fixture(scope="module")
def rows_trace():
    """Each of 4 cores stores 6 rows of y, one by one."""

    def body(core, y):
        t = core.buffer("t", 64, "float32")
        core.duplicate(t, 0)
        core.barrier()
        for row in y[6 * core.index : 6 * core.index + 6]:
            core.copy(row, t)

    return npusim.launch(npusim.kernel(body), [np.ones((24, 64), "f4")], soc="910b", cores=4).trace


@pytest.mark.parametrize(
    ("place", "shared", "words"),
    [
        (np.s_[:, 0], ("turn",), "(the first tile of a core); they are in y[0:19:6, 0:64], in 4"),
        (np.s_[:, 1:], ("turn",), "(all but the first tile of a core); they are in 20 of"),
        (np.s_[:, ::2], ("turn",), "every other tile of a core, from its first"),
        (np.s_[2, 1::2], ("core", "turn"), "every other tile of a core, from its second"),
        (np.s_[:, 2], (), "no core, tile or tail; they are in y[2:21:6, 0:64]"),
        (np.s_[:, :, 8:16], (), "no core, tile or tail; they are in y[0:24, 8:16]"),
        (np.s_[:, :, ::2], (), "they are in y[0:24, 0:63:2]"),
        (np.s_[[0, 1, 2, 3], [1, 2, 4, 2], [3, 9, 40, 2]], (), "tail; they are in 4 of 24"),
        (np.s_[:], (), "no core, tile or tail; they are in 24 of 24"),
    ],
)
def test_turns_and_slices_are_named_only_where_they_hold(rows_trace, place, shared, words):
    wrong = np.zeros((4, 6, 64), bool)
    wrong[place] = True
    found = blame(rows_trace, "y", wrong.reshape(24, 64))
    assert found.shared == shared
    assert words in found.pattern


def test_explore_blames_too(tmp_path, capsys):
    (tmp_path / "double.py").write_text(SOURCE.format(when="tile == 7", lanes=":"))
    _, output, errors = cli(capsys, "explore", tmp_path / "double.py", "-i", "x=1000:float32")
    assert "vector core 3 stored it at" in " ".join((output + errors).split())


def test_the_report_cites_the_store_and_a_right_run_has_no_blame(tmp_path, capsys):
    output = " ".join(ran(tmp_path, capsys, "tile == 7", ":")[1].split())
    assert "vector core 3 stores y[896] 5 | core.copy(y, t) called from" in output
    assert json.loads(ran(tmp_path, capsys, "False", ":", "--json")[1])[0]["blame"] is None
