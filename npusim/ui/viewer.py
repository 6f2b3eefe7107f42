"""The interactive viewer. It draws the same lines as `npusim show`."""

from collections.abc import Iterable, Iterator

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.widget import Widget

from npusim.trace import Trace
from npusim.trace.columns import NO_ROW
from npusim.ui import report
from npusim.ui.drawing import Page, heading, name, prose, tail
from npusim.ui.instructions import details, page_rows
from npusim.ui.navigation import LISTS, OF_ALL_CORES, Navigator
from npusim.ui.scope import Scope
from npusim.ui.views import View, draw

_ZOOM, _PAN = 2.0, 0.25
_KEYS = (
    {"W S": "zoom", "A D": "pan", "[ ]": "core", "←→↑↓": "select", "N P": "critical path"}
    | {"Q": "quit"},
    {"1-8": "view", "Enter": "what it waited for", "B": "back", "/": "filter", "0": "reset"}
    | {"?": "keys"},
)
_LAUNCH_KEYS = {", .": "previous or next launch"}
_ALL_KEYS = {
    "1-8 Tab": "choose a view",
    "W S": "zoom in and out, around the selection",
    "A D": "pan",
    "[ ]": "the previous or next core; < marks it among several",
    ", .": "the previous or next launch, if there are several",
    "← →": "select the previous or next instruction on the pipe",
    "↑ ↓": "change pipe in the timeline, move in a list, or else scroll",
    "click": "select an instruction in the timeline",
    "PgUp PgDn": "scroll",
    "N P": "the next or previous instruction on the critical path",
    "Enter": "jump to what the selection waited for",
    "B": "go back from a jump",
    "/": "filter the lists by a pipe, a name, a buffer, :LINE or critical",
    "0": "reset zoom, selection and filter",
    "Q": "quit",
}
_SHORT_NAMES = {View.INSTRUCTIONS: "instr", View.ACCESSES: "access"}
_FILTER_HINT = "a pipe, a name, a buffer, :LINE or critical; then Enter, or Esc"
_BINDINGS = {
    "w W": f"move('zoom', {1 / _ZOOM})",
    "s S": f"move('zoom', {_ZOOM})",
    "a A": f"move('pan', {-_PAN})",
    "d D": f"move('pan', {_PAN})",
    "left_square_bracket": "move('change_core', -1)",
    "right_square_bracket": "move('change_core', 1)",
    "comma less_than_sign": "move('change_launch', -1)",
    "full_stop greater_than_sign": "move('change_launch', 1)",
    "left": "move('along_pipe', -1)",
    "right": "move('along_pipe', 1)",
    "n N": "move('along_path', 1)",
    "p P": "move('along_path', -1)",
    "enter": "move('jump')",
    "b B backspace": "move('back')",
    "0": "move('reset')",
    **{str(at + 1): f"view({at})" for at in range(len(View))},
    "tab": "next_view(1)",
    "shift+tab": "next_view(-1)",
    "up": "vertical(-1)",
    "down": "vertical(1)",
    "pageup": "page(-1)",
    "pagedown space": "page(1)",
    "slash": "ask_filter",
    "question_mark": "show_keys",
    "q Q": "app.quit",
}
_ACTIONS = {key: action for keys, action in _BINDINGS.items() for key in keys.split()}


class Canvas(Widget, can_focus=True):
    """The whole screen.

    It takes every key itself, in order. Textual's bindings and changes of focus act later, by which
    time keys that came in the same burst have gone to the wrong place.
    """

    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self.navigator = navigator
        self._first_line = self._top_lines = 0
        self._body_lines = 1
        self._drawn: tuple[View, int] | None = None
        self._typed: str | None = None  # While a filter is being typed.
        self._shows_keys = False

    async def on_key(self, event: events.Key) -> None:
        event.stop()
        if self._shows_keys and _ACTIONS.get(event.key) != "app.quit":
            self._shows_keys = False
            self.refresh()
        elif self._typed is not None:
            self._type(self._typed, event)
        elif event.key in _ACTIONS:
            await self.run_action(_ACTIONS[event.key])

    def on_paste(self, event: events.Paste) -> None:
        if self._typed is not None:
            self._typed += " ".join(event.text.splitlines())
            self.refresh()

    def _type(self, typed: str, event: events.Key) -> None:
        if event.key == "enter":
            self.navigator.words = typed
            if self.navigator.view not in LISTS:
                self.navigator.view = View.INSTRUCTIONS
        if event.is_printable:
            self._typed = f"{typed}{event.character}"
        else:
            edits = {"enter": None, "escape": None, "backspace": typed[:-1], "ctrl+u": ""}
            self._typed = edits.get(event.key, typed)
        self.refresh()

    def action_ask_filter(self) -> None:
        self._typed = ""
        self.refresh()

    def action_show_keys(self) -> None:
        self._shows_keys = True
        self.refresh()

    def action_move(self, move: str, *amount: float) -> None:
        getattr(self.navigator, move)(*amount)
        self.refresh()

    def action_view(self, number: int) -> None:
        self.navigator.view = list(View)[number % len(View)]
        self.refresh()

    def action_next_view(self, step: int) -> None:
        self.action_view(list(View).index(self.navigator.view) + step)

    def action_vertical(self, step: int) -> None:
        if self.navigator.view is View.TIMELINE:
            self.navigator.across_pipes(step)
            self.refresh()
        else:
            self._advance(step, step)

    def action_page(self, step: int) -> None:
        rows = page_rows(
            self.navigator.scope(self._body_lines), self.navigator.view is View.ACCESSES
        )
        self._advance(step * rows, step * max(1, self._body_lines - 2))

    def _advance(self, rows: int, lines: int) -> None:
        if self.navigator.view in LISTS:
            self.navigator.along_list(rows)
        else:
            self._first_line += lines
        self.refresh()

    def on_mouse_scroll_up(self) -> None:
        self._advance(-1, -1)

    def on_mouse_scroll_down(self) -> None:
        self._advance(1, 1)

    def on_click(self, event: events.Click) -> None:
        if self._shows_keys:
            return
        line = event.y - self._top_lines + self._first_line
        self.navigator.point(max(line, 0), event.x, self.size.width)
        self.refresh()

    def _lines(self, lines: Iterable[Text]) -> list[Text]:
        return list(Page(lambda _: lines).lines(self.app.console, self.size.width))

    def _tabs(self) -> Text:
        def tab(number: int, view: View) -> Text:
            label = f"{number} {view if self.size.width > 90 else _SHORT_NAMES.get(view, view)}"
            return Text(f"[{label}]", "reverse") if view is self.navigator.view else Text(label)

        return Text(" ").join(tab(at + 1, view) for at, view in enumerate(View))

    def _keys(self) -> Iterator[Text]:
        yield heading("Keys", "press any other to go back")
        yield Text()
        for keys, use in _ALL_KEYS.items():
            yield prose(Text(f"{keys:<11}", "bold cyan"), use, indent=11)

    def render(self) -> Text:
        if self._shows_keys:
            return Text("\n", no_wrap=True).join(self._lines(self._keys()))
        at, study, (width, height) = self.navigator, self.navigator.study, self.size
        top = self._lines([self._tabs(), report.title(study), *report.caveat(study)])
        bottom = self._lines(
            Text("  ").join(
                Text.assemble((key, "bold cyan"), f" {use}") for key, use in line.items()
            )
            for line in (*_KEYS, *[_LAUNCH_KEYS] * bool(study.header.launches))
        )
        if self._typed is not None:
            words = tail(name(self._typed), width - 9)
            hint = _FILTER_HINT * (not words), "dim"
            prompt = Text.assemble(("Filter ", "bold cyan"), words, (" ", "reverse"), hint)
            bottom[-1] = prompt[:width]
        if at.row != NO_ROW and at.view not in (View.SUMMARY, *OF_ALL_CORES):
            is_roomy = height > 30
            bottom[:0] = self._lines(s if is_roomy else Text() + s for s in details(study, at.row))
        room = max(1, height - len(top) - len(bottom) - 1)

        def drawn(scope: Scope) -> list[Text]:
            return self._lines(draw(study, at.view, scope, max(width, 40)))

        body = drawn(at.filled(room, lambda scope: len(drawn(scope))))
        if self._drawn != (at.view, at.row):
            self._drawn = at.view, at.row
            marks = (n for mark in "▶●" for n, line in enumerate(body) if mark in line.plain)
            marked = next(marks, 0)
            self._first_line = 0 if marked < room else marked - room // 2
        first = self._first_line = max(0, min(self._first_line, len(body) - room))
        self._top_lines, self._body_lines = len(top), room
        more = f"── lines {first + 1}-{first + room} of {len(body)}: PgUp, PgDn "
        rule = Text((more * (len(body) > room)).ljust(width, "─"), "dim")
        pinned = 2 if at.view is View.SOURCE else 0  # Its column titles stay in sight.
        shown = (body[:pinned] + body[first + pinned :] + [Text()] * room)[:room]
        return Text("\n", no_wrap=True).join([*top, *shown, rule, *bottom])


class Viewer(App[None]):
    CSS = "Canvas { height: 1fr; }"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = "Canvas"

    def __init__(self, trace: Trace) -> None:
        super().__init__(ansi_color=True)
        self.navigator = Navigator(trace._study)
        # Each view works out its tables now, so that no key has to.
        for view in View:
            list(draw(trace._study, view, Scope(self.navigator.window, limit=1), 80))

    def compose(self) -> ComposeResult:
        yield Canvas(self.navigator)
