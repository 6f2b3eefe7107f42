"""Printing, such that names and messages stay text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from npusim.runtime.executing import Progress, quiet

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object, style: str = "") -> Text:
    """Users' text: never markup, and with its control characters spelt out."""
    return Text(_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(value)), style)


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Shows a run's stages on a terminal, and leaves nothing behind."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield quiet
        return
    from rich import progress  # Only terminals pay for the import.

    label = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), label, progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=errors, transient=True, redirect_stdout=False) as bar:
        name = plain(title).plain
        task = bar.add_task(name, total=None)

        def report(stage: str, share: float | None) -> None:
            bar.tasks[task].total = None if share is None or share >= 1 else 1
            bar.update(task, description=f"{name}: {stage}", completed=share or 0)

        yield report
