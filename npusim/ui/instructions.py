"""Instructions: by source line, as lists, and one in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import PurePath

import numpy as np
from rich.text import Text

from npusim.base.dtypes import Array
from npusim.base.text import byte_size, counted
from npusim.isa.instruction import PIPES
from npusim.soc import Memory
from npusim.trace.analysis.critical import blocker
from npusim.trace.analysis.index import total_by
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.trace.header import Access, Site
from npusim.ui.drawing import SELECTED, field, grid, heading, name, percent, prose, tail
from npusim.ui.memory import buffer_name
from npusim.ui.scope import Scope

CONTEXT_LINES = 2
WIDE = 100
_MARK_STYLES = {"▶": SELECTED, "●": "bold red", "*": "bold"}


def place(site: Site) -> str:
    return name(f"{PurePath(site.file).name}:{site.line}")


def called_from(line: Site, callers: Sequence[Site]) -> str:
    """A caller in the file of the one before it needs only its number."""
    places = [
        str(outer.line) if outer.file == inner.file else place(outer)
        for inner, outer in pairwise((line, *callers))
    ]
    return f"from {' < '.join(places)}" if places else "directly"


def _costs(study: Study, scope: Scope, width: int, key: Array, size: int) -> list[list[str]]:
    """The source view's figures, summed over the rows with each key."""
    columns, (first, last) = study.columns, scope.window
    rows = np.flatnonzero(scope.holds(study))
    own, is_work = key[rows], study.is_work[rows]
    held = columns.release[rows].clip(first, last) - columns.start[rows].clip(first, last)
    critical = _critical(study, scope, key, size)
    totals = {
        "calls": total_by(own, is_work, size),
        "busy": total_by(own, held * is_work, size),
        "wait": total_by(own, held * ~is_work, size),
        "critical": critical,
    }
    return [
        [
            *(f"{totals[each][at]:,}" if totals[each][at] else "-" for each in _titles(width)),
            percent(critical[at], scope.window.cycles) if critical[at] else "-",
        ]
        for at in range(size)
    ]


def _titles(width: int) -> tuple[str, ...]:
    return ("calls", "busy", "wait", "critical") if width >= WIDE else ("busy", "wait")


def _critical(study: Study, scope: Scope, key: Array, size: int) -> Array:
    path, (first, last) = study.path, scope.window
    return total_by(key[path.row], path.stop.clip(first, last) - path.start.clip(first, last), size)


def source_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    by_line, totals = (study.line, len(study.lines)), _titles(width)
    cells = dict(zip(study.lines, _costs(study, scope, width, *by_line), strict=True))
    critical, by_path = _critical(study, scope, *by_line), []
    if study.forks:
        by_path = _costs(study, scope, width, study.call_path, len(study.call_paths))
    chosen_path = study.call_path[scope.row] if scope.row != NO_ROW else None
    marks = {study.lines[critical.argmax()]: "●"} if critical.any() else {}
    if scope.row != NO_ROW:
        marks[study.lines[study.line[scope.row]]] = "▶"

    yield heading("Source", scope.caption(study, scope.chosen(study)))
    blank, table, styles, files = [""] * (len(totals) + 1), [], [], {}
    for file in study.texts:
        for number, excerpt in enumerate(_excerpts(study, file)):
            table.append([*blank, "⋮" if number else "", ""])
            styles.append("dim" if number else "cyan")
            if not number:
                files[len(table)] = name(file)
            for site, code in excerpt:
                mark = marks.get(site, "")
                table.append([*cells.get(site, blank), f"{mark}{site.line}", code])
                styles.append(_MARK_STYLES.get(mark, "dim" * (site not in cells)))
                indent = " " * (len(code) - len(code.lstrip()))
                for at, callers in study.forks.get(site, {}).items():
                    if set(by_path[at]) == {"-"} and at != chosen_path:
                        continue
                    call = name(study.source(callers[0])) if callers else ""
                    told = f"{indent}└ {called_from(site, callers)}  {call}"
                    table.append([*by_path[at], "▶" if at == chosen_path else "", told])
                    styles.append("cyan")
    titles, gap = (*totals, "path", "line", ""), 1 + (width >= WIDE)
    lines = grid(titles, table, ">" * (len(titles) - 1) + "<", gap)
    margin = len(lines[0].plain.rstrip()) + gap
    for at, file in files.items():
        lines[at] = Text(" " * margin + tail(file, width - margin))
    for text, style in zip(lines, ["", *styles], strict=True):
        text.stylize(style)
        yield text
    legend = "Cycles holding a pipe, and waiting; share of the critical path (● the largest)."
    legend += " └ splits a line by its callers." * bool(study.forks)
    yield prose(Text(legend, "dim"))


def _excerpts(study: Study, file: str) -> Iterator[list[tuple[Site, str]]]:
    """The lines that issued instructions and those around them, each stretch moved to the left."""
    text, used = study.texts[file], {site.line for site in study.lines if site.file == file}
    near = sorted({n + step for n in used for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)})
    for _, stretch in groupby(enumerate(near), key=lambda each: each[1] - each[0]):
        codes = {n: text[n - 1].expandtabs() if 0 < n <= len(text) else "" for _, n in stretch}
        codes = {n: name(code) for n, code in codes.items() if code.strip() or n in used}
        indent = min(len(code) - len(code.lstrip()) for code in codes.values())
        yield [(Site(file, n), code[indent:]) for n, code in codes.items()]


def _operand(study: Study, use: Access) -> str:
    buffer = study.header.buffers[use.buffer]
    return f"{use.mode} {buffer.memory} {buffer_name(buffer)}"


@lru_cache(maxsize=1)
def _searchable(study: Study) -> list[str]:
    return [
        " ".join([each.name, each.detail, *(_operand(study, use) for use in each.accesses)]).lower()
        for each in study.header.operations
    ]


@lru_cache(maxsize=1)
def _matches(study: Study, words: str) -> Array:
    """For each row, whether it has all the words."""
    found, pipes = np.ones(len(study.lane), np.bool_), [pipe.lower() for pipe in PIPES]
    for word in words.lower().split():
        if word in pipes:
            found &= study.lane == pipes.index(word)
        elif word == "critical":
            found &= study.on_path
        elif ":" in word and word.rpartition(":")[2].isdigit():
            paths = [
                any(f"{site.file}:{site.line}".lower().endswith(word) for site in path)
                for path in study.call_paths
            ]
            found &= np.array(paths, np.bool_)[study.call_path]
        else:
            operations = [word in text for text in _searchable(study)]
            found &= np.array(operations, np.bool_)[study.columns.operation]
    return found


def listed_rows(study: Study, scope: Scope, accesses: bool) -> Array:
    """In order of their start."""
    wanted = scope.holds(study) & _matches(study, scope.words)
    if accesses:
        wanted &= study.is_work
    rows: Array = study.by_start[wanted.take(study.by_start)]
    return rows


def page_rows(scope: Scope, accesses: bool) -> int:
    """An instruction has about three accesses."""
    return -(-scope.limit // 3) if accesses else scope.limit


def _listing(
    study: Study,
    scope: Scope,
    title: str,
    columns: dict[str, str],
    cells: Callable[[int], list[Sequence[str]]],
) -> Iterator[Text]:
    rows = listed_rows(study, scope, title == "Accesses")
    limit = page_rows(scope, title == "Accesses") or len(rows)
    selected = np.flatnonzero(rows == scope.row)
    first = int(selected[0]) // max(limit, 1) * limit if len(selected) else 0
    matching = f", matching {name(scope.words)}" * bool(scope.words.strip())
    yield heading(title, scope.caption(study, scope.chosen(study)) + matching)
    seats = len(scope.chosen(study)) > 1
    table, marks = [], []
    for row in rows[first : first + limit].tolist():
        mark = "▶" if row == scope.row else "*" if study.on_path[row] else " "
        core = [str(study.seats[study.seat[row]])] * seats
        for line in cells(row):
            table.append([f"{mark}{row}", *core, *line])
            marks.append(mark)
    titles = {" row": "<", **({"core": "<"} if seats else {}), **columns}
    header, *lines = grid(list(titles), table, "".join(titles.values()))
    yield header
    for line_text, mark in zip(lines, marks, strict=True):
        line_text.stylize(_MARK_STYLES.get(mark, ""))
        yield line_text
    part = f"{first + 1:,} to {first + limit:,} of " * (first + limit < len(rows))
    yield Text(f"{part}{counted(len(rows), 'instruction')}  * on the critical path", "dim")


def instructions_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    def cells(row: int) -> list[Sequence[str]]:
        operation, start = study.operation(row), study.columns.start[row]
        times = f"{start:,}", f"{study.columns.end[row] - start:,}"
        site = study.lines[study.line[row]]
        where = place(site) if width >= WIDE else str(site.line)
        return [(operation.pipe, *times, where, name(f"{operation.name} {operation.detail}"))]

    titles = {"pipe": "<", "start": ">", "cycles": ">", "line": ">", "instruction": "<"}
    return _listing(study, scope, "Instructions", titles, cells)


def _extent(study: Study, row: int, use: Access) -> tuple[str, str]:
    """The address, and the bursts."""
    in_gm = study.header.buffers[use.buffer].memory is Memory.GM
    address = study.columns.address[row] if in_gm else use.address
    bursts = math.prod(count for count, _ in use.loops)
    return f"{address:#x}", f"{bursts:,} x " * (bursts > 1) + byte_size(use.burst_bytes)


def accesses_view(study: Study, scope: Scope, _: int) -> Iterator[Text]:
    def cells(row: int) -> list[Sequence[str]]:
        operation = study.operation(row)
        operands = {use: _operand(study, use) for use in operation.accesses}
        # A word that names some of the operands leaves the others out.
        for word in scope.words.lower().split():
            operands = {use: s for use, s in operands.items() if word in s.lower()} or operands
        what = operation.pipe, f"{study.columns.start[row]:,}", name(operation.name)
        return [(*what, *_extent(study, row, use), text) for use, text in operands.items()]

    titles = {"pipe": "<", "start": ">", "name": "<", "address": ">", "bytes": ">", "access": "<"}
    return _listing(study, scope, "Accesses", titles, cells)


def details(study: Study, row: int) -> Iterator[Text]:
    """One instruction, in five lines."""
    columns, operation = study.columns, study.operation(row)
    where = f"{study.seats[study.seat[row]]} {operation.pipe}"
    critical = Text("critical  ", "bold red") if study.on_path[row] else ""
    what = Text(name(operation.name), "bold")
    yield field(f"Row {row}", f"{where}  ", critical, what, f" {name(operation.detail)}")
    operands = [
        " ".join([_operand(study, use), *_extent(study, row, use)]) for use in operation.accesses
    ]
    yield field("Operands", "; ".join(operands) or "none")
    site, *callers = study.call_paths[study.call_path[row]]
    where = place(site) + f" {called_from(site, callers)}" * bool(callers)
    yield field("Source", Text(where, "cyan"), f"  {name(study.source(site))}")
    parts = {}
    if study.is_work[row]:
        parts = {str(cause): part[0] for cause, part in study.held_cycles(np.array([row])).items()}
        parts["latency"] = columns.end[row] - columns.release[row]
    split = ", ".join(f"{cause} {cycles:,}" for cause, cycles in parts.items() if cycles)
    yield field(
        "Cycles", f"{columns.start[row]:,} to {columns.end[row]:,}", f": {split}" * bool(split)
    )
    reason, other = blocker(study, study.links, row)
    if other != NO_ROW:
        line = study.lines[study.line[other]].line
        reason += f" → {study.operation(other).name}, line {line}"
    yield field("Waited for", name(reason))
