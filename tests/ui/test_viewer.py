"""`npusim view`, driven by keys."""

import asyncio
import random
import re
from pathlib import Path

import pytest
from support import on_one_core
from textual import events

import npusim
from npusim import Trace
from npusim.ui.navigation import Navigator
from npusim.ui.viewer import Canvas, Viewer
from npusim.ui.views import View, draw

STORED = Path(__file__).parent.parent / "trace" / "format-1"


def screens(*steps, name="vector", size=(80, 24), trace=None):
    """The screen after each step: keys with spaces between them, or a place to click."""
    loaded = trace or Trace.load(next(STORED.parent.glob(f"*/{name}.npz")))

    async def drive():
        found = []
        async with Viewer(loaded).run_test(size=size) as pilot:
            for step in steps:
                if isinstance(step, str):
                    await pilot.press(*step.split())
                else:
                    await pilot.click(offset=step)
                await pilot.pause()
                canvas = pilot.app.query_one(Canvas)
                found.append("\n".join(canvas.render_line(y).text for y in range(size[1])))
        return found

    return asyncio.run(drive())


def test_each_view_opens_with_the_keys_on_screen():
    for view, screen in zip(View, screens(*"12345678", name="cube"), strict=True):
        assert ("Bottleneck" if view is View.SUMMARY else f"\n{view.title()}  ") in screen
        assert "W S zoom  A D pan" in screen


def test_comma_and_full_stop_change_the_launch():
    first = Trace.load(STORED.parent / "format-2" / "layer.npz").launches[0]
    summary, second, back = screens("1", "full_stop full_stop", "comma", name="layer")
    assert "MatMul" in summary
    assert ", . previous or next launch" in summary
    assert f"cycles {first.cycles:,} to" in second
    assert f"cycles 0 to {first.cycles:,}" in back


def test_zoom_and_pan():
    cycles = Trace.load(STORED / "vector.npz").cycles
    first, half = round(cycles / 4), round(cycles / 2)
    whole, zoomed, left, right, out = screens("2", "w", "a a a", "d d d d d", "s")
    assert f"cycles {first:,} to {first + half:,}" in zoomed
    assert f"cycles 0 to {half:,}" in left
    assert f"cycles {cycles - half:,} to {cycles:,}" in right
    assert out == whole


def test_choosing_a_core():
    found = screens("2", "right_square_bracket", "right_square_bracket", "left_square_bracket")
    start, *rest = (int(screen.partition("Timeline  vector core ")[2][0]) for screen in found)
    assert rest == [(start + 1) % 3, (start + 2) % 3, (start + 1) % 3]


def cores_on(screen):
    return re.findall(r"^([cv]\d+<?) +S ", screen.partition("Every cycle")[0], re.M)


def test_the_terminal_is_filled_with_whole_ai_cores():
    mixed = npusim.kernel(kind="mix")(lambda core: core.scalar_ops(100))
    trace = npusim.launch(mixed, [], soc="910b").trace
    small, turned = screens("2", "right_square_bracket " * 6, trace=trace, size=(80, 20))
    (large,) = screens("2", trace=trace, size=(200, 50))
    assert cores_on(small) == ["c0<", "v0", "v1", "c1", "v2", "v3"]
    assert cores_on(turned) == ["c2<", "v4", "v5", "c3", "v6", "v7"]
    assert len(cores_on(large)) == len(cores_on(small)) + 30
    assert "PgDn" not in small + large


def test_arrows_and_the_mouse_reach_every_core_on_screen():
    start, clicked, above = screens("2", (60, 9), "up", size=(200, 50))
    assert [each.rstrip("<") for each in cores_on(start)] == ["v0", "v1", "v2"]
    assert cores_on(clicked) == ["v0", "v1<", "v2"]
    assert clicked.partition("\nRow ")[2].split()[2] == "V"
    assert cores_on(above) == ["v0", "v1<", "v2"]
    assert cores_on(screens("2", (60, 9), "up up", size=(200, 50))[-1])[0] == "v0<"


def test_a_question_mark_shows_the_keys_until_the_next_key():
    before, keys, after = screens("2", "question_mark", "w")
    assert "? keys" in before
    assert re.search("^PgUp PgDn +scroll.*^Q +quit", keys, re.M | re.S)
    assert after == before


def test_selecting_and_jumping_to_what_was_waited_for():
    add, load, back, following = screens("slash a d d enter down", "enter", "b", "right")
    assert "Operands   write UB z[0]" in add
    assert "core.add(c, a, b)" in add
    assert "Waited for wait_flag MTE2_V id 6 of queue 'y' → copy" in add
    assert "MTE2  critical  copy 'y'" in load
    assert back == add
    assert "wait_flag MTE2_V id 7 of queue 'x'" in following


def test_stepping_along_the_critical_path():
    """With one buffer, it is x, y and the sum, over and over."""
    *steps, back = screens("n", "n", "n", "n", "p")
    for screen, what in zip(steps, ("copy 'x'", "copy 'y'", "add 'z'", "copy 'x'"), strict=True):
        assert f"critical  {what}" in screen
        assert "▶" in screen
    assert back == steps[2]


def test_arrows_and_the_mouse_change_pipe():
    load, compute, clicked, cleared = screens("2 n", "down", (40, 6), "0")
    for screen, pipe in ((load, "MTE2"), (compute, "V"), (clicked, "MTE3")):
        assert screen.partition("\nRow ")[2].split()[2] == pipe
    assert "Row " not in cleared


def test_paging_and_leaving_the_filter():
    top, scrolled, page, kept = screens("1", "pagedown", "7 down pagedown", "slash q escape")
    assert ("Tensors" in top, "Tensors" in scrolled) == (True, False)
    assert "12 to 22 of" in page
    assert kept == page


@pytest.mark.parametrize(
    ("keys", "view", "words"),
    [
        ("slash s q", View.SUMMARY, ""),
        ("slash M T E 3 enter", View.INSTRUCTIONS, "MTE3"),
        ("0 slash v x backspace enter 8", View.ACCESSES, "v"),
        ("slash v enter slash q escape 2", View.TIMELINE, "v"),
    ],
)
def test_keys_that_come_in_one_burst_keep_their_order(keys, view, words):
    async def drive():
        async with Viewer(Trace.load(STORED / "kirin.npz")).run_test() as pilot:
            for key in keys.split():
                pilot.app.post_message(events.Key(key, None))
            await pilot.pause()
            await pilot.pause()
            return pilot.app.return_code, pilot.app.navigator.view, pilot.app.navigator.words

    assert asyncio.run(drive()) == (None, view, words)


def test_the_filter_shows_as_it_is_typed():
    empty, typed = screens("slash", "a d d")
    assert "Filter  a pipe, a name" in empty
    assert typed.splitlines()[-1].strip() == "Filter add"


def test_quitting():
    async def drive():
        async with Viewer(Trace.load(STORED / "kirin.npz")).run_test() as pilot:
            await pilot.press("q")
        return pilot.app.return_code

    assert asyncio.run(drive()) == 0


@pytest.mark.parametrize("name", ["cube", "kirin", None])
def test_any_moves_stay_inside_the_trace(name):
    trace = (
        Trace.load(next(STORED.parent.glob(f"*/{name}.npz")))
        if name
        else on_one_core(lambda core: None).trace
    )
    at, rng = Navigator(trace._study), random.Random(0)
    steppers = at.change_core, at.along_pipe, at.across_pipes, at.along_list, at.along_path, at.pan
    for _ in range(120):
        at.view = rng.choice(list(View))
        at.zoom(rng.choice([0.01, 0.5, 2, 30]))
        rng.choice(steppers)(rng.choice([-1, 1]))
        rng.choice([at.jump, at.back])()
        assert 0 <= at.window.start < at.window.stop <= trace.cycles
        assert -1 <= at.row < len(trace)
        assert list(draw(trace._study, at.view, at.scope(rng.randrange(1, 30)), 40))
