"""The trace of a C++ kernel cites the user's lines, and none of npusim's headers."""

import asyncio
from pathlib import Path

import pytest
from support import cli

import npusim
from npusim.ui.viewer import Canvas, Viewer

SOURCE = Path(__file__).parent / "sources" / "kernels.asc"
ADD = "Add(c, a, b, tile);"
ADD_LINE = SOURCE.with_name("add.h").read_text().partition(ADD)[0].count("\n") + 1


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder, kernel = tmp_path_factory.mktemp("traces"), npusim.compile(SOURCE, "add")
    for tile in (512, 2048):
        arguments = [*[npusim.TensorSpec(16384, "float16")] * 3, {"total": 16384, "tile": tile}]
        npusim.launch(kernel, arguments, soc="910b", cores=4).trace.save(folder / f"{tile}.npz")
    return folder / "512.npz", folder / "2048.npz"


def test_it_keeps_the_users_files_alone(traces):
    sources = npusim.Trace.load(traces[0]).header.sources
    assert {Path(name).name for name in sources} <= {"add.h", "kernels.asc"}
    assert SOURCE.with_name("add.h").read_text() in sources.values()


def test_show(traces, capsys):
    status, output, _ = cli(capsys, "show", traces[0], "--view", "all")
    assert status == 0
    assert ADD in output
    assert "xs[1]" in output


def test_view(traces):
    async def source_screen():
        async with Viewer(npusim.Trace.load(traces[0])).run_test(size=(120, 60)) as pilot:
            await pilot.press("6")
            await pilot.pause()
            return [pilot.app.query_one(Canvas).render_line(y).text for y in range(60)]

    assert any(ADD in line and str(ADD_LINE) in line for line in asyncio.run(source_screen()))


def test_diff(traces, capsys):
    status, output, _ = cli(capsys, "diff", *traces)
    assert status == 0
    assert all(f"{npusim.Trace.load(each).cycles:,} cycles" in output for each in traces)


@pytest.mark.parametrize(
    ("to", "expected"),
    [("chrome", f"add.h:{ADD_LINE}"), ("csv", f"add.h,{ADD_LINE},"), ("msprof", "add,vector,")],
)
def test_exports(traces, to, expected, tmp_path):
    written = npusim.Trace.load(traces[0]).export(tmp_path / "out", to)
    text = "".join(each.read_text() for each in written)
    assert expected in text
    assert "npusim/api" not in text
