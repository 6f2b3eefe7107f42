"""What `npusim run` prints: a report for one chip, or a table for several."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.base.text import settings_text
from npusim.ops.simulation import Run
from npusim.trace.stores import Blame
from npusim.trace.summary import summarise
from npusim.ui.report import (
    assumptions_note,
    estimate_note,
    first_launch_note,
    run_report,
    stand_ins_note,
)
from npusim.ui.terminal import plain

_STYLES = {"correct": "bold green", "not compared": "dim", "wrong": "bold red", "fault": "bold red"}


class Result(NamedTuple):
    run: Run
    compared: bool
    mismatch: str | None
    has_values: bool = False
    like: Run | None = None
    blame: Blame | None = None

    @property
    def difference(self) -> str | None:
        return f"{self.mismatch}\n{self.blame}" if self.blame else self.mismatch

    @property
    def verdict(self) -> str:
        if self.mismatch:
            return "wrong"
        if self.run.findings:
            return "fault"
        return "correct" if self.compared else "not compared"


def _verdict(result: Result) -> Text:
    values = "outputs match the reference" if result.compared else "timing only"
    unjudged = "timing only: no values computed"
    if result.has_values and not result.compared:
        values = "outputs not compared"
        unjudged = "not compared: give --reference, --expect or --like"
    words = {
        "wrong": f"WRONG: {result.difference}",
        "fault": f"FAULT: see the findings ({values})",
        "correct": f"correct: {values}",
        "not compared": unjudged,
    }
    return plain(words[result.verdict], _STYLES[result.verdict])


def results_report(results: Sequence[Result]) -> RenderableType:
    pairs = [(result.run, result.like) for result in results if result.like]
    return (
        Group(_own_report(results), Text(), _side_by_side(pairs)) if pairs else _own_report(results)
    )


def _side_by_side(pairs: Sequence[tuple[Run, Run]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in ("chip", "kernel", "cycles", "us", "ratio", "bottleneck"):
        table.add_column(name, justify="right" if name in ("cycles", "us", "ratio") else "left")
    for own, other in pairs:
        for name, run in (("the project", own), (other.trace.header.name, other)):
            table.add_row(
                plain(run.trace.header.chip.name),
                plain(name),
                f"{run.cycles:,}",
                f"{run.time_us:,.2f}",
                f"{run.cycles / own.cycles:.2f}" if own.cycles else "-",
                plain(summarise(run.trace).bottleneck),
            )
    return table


def _own_report(results: Sequence[Result]) -> RenderableType:
    if len(results) == 1:
        return run_report(results[0].run.trace, _verdict(results[0]))
    first = results[0].run.trace.header
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in ("chip", "verdict", "cycles", "us", "bottleneck", "tiling"):
        numeric = name in ("cycles", "us")
        table.add_column(name, justify="right" if numeric else "left", no_wrap=name != "tiling")
    notes: dict[str, None] = {}
    for result in results:
        run, chip = result.run, result.run.trace.header.chip
        about = "~" * run.trace.header.is_projected
        table.add_row(
            plain(chip.name),
            Text(
                result.verdict if result.compared or run.findings else "-", _STYLES[result.verdict]
            ),
            f"{about}{run.cycles:,}",
            f"{about}{run.time_us:,.2f}",
            plain(summarise(run.trace).bottleneck),
            plain(settings_text(run.tiling)),
        )
        warnings = [f"warning: {each}" for each in run.warnings]
        problems = filter(None, (result.difference, *map(str, run.findings), *warnings))
        notes |= dict.fromkeys([*(f"{chip.name}: {problem}" for problem in problems), chip.caveat])
        if names := run.trace.header.stand_ins:
            notes[stand_ins_note(names)] = None
        study = run.trace._study
        for note in filter(
            None, (estimate_note(study.header), first_launch_note(study), assumptions_note(study))
        ):
            notes[f"{chip.name}: {note}"] = None
    tensors = [f"{name} {spec}" for name, spec in first.tensors.items()]
    shown = ", ".join(tensors[:6]) + ", ..." * (len(tensors) > 6)
    title = plain(first.name, "bold") + plain(f"  {shown}", "not bold")
    return Group(title, Text(), table, *(plain(f"\n{note}") for note in notes if note))
