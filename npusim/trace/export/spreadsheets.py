"""The trace as CSV: every instruction and access, or the tables of the vendor's `msprof op`."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from msgspec.structs import astuple

from npusim.base.spreadsheet import cell
from npusim.base.text import settings_text
from npusim.isa.instruction import PIPES
from npusim.soc import CoreKind, Memory, Pipe
from npusim.trace.analysis.overview import LaunchLine, launch_lines
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW

Table: TypeAlias = Iterable[Sequence[object]]

NA = "NA"
_GIB, _KIB = 1 << 30, 1 << 10
_UNITS = {
    "aic": {
        "cube": Pipe.M,
        "scalar": Pipe.S,
        "mte1": Pipe.MTE1,
        "mte2": Pipe.MTE2,
        "mte3": Pipe.MTE3,
        "fixpipe": Pipe.FIX,
    },
    "aiv": {"vec": Pipe.V, "scalar": Pipe.S, "mte2": Pipe.MTE2, "mte3": Pipe.MTE3},
}
_COPYING = Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX
_LAST_PIPE_COLUMNS = "aic_mte1_active_bw(GB/s)", "aic_mte2_active_bw(GB/s)"
_PATH_COLUMNS = {
    "GM_L1": ("aic", ""),
    "L1_GM": ("aic", "(estimate)"),
    "L0C_L1": ("aic", ""),
    "L0C_GM": ("aic", ""),
    "GM_UB": ("aiv", ""),
    "UB_GM": ("aiv", ""),
}


def write_table(table: Table, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    csv.writer(text).writerows(table)
    text.detach()


def csv_tables(study: Study) -> dict[str, Table]:
    tables = {"instructions.csv": _instructions(study), "accesses.csv": _accesses(study)}
    label = {"estimate.csv": _estimate(study)} if study.header.is_projected else {}
    if not study.header.launches:
        return {**label, **tables}
    return {
        **label,
        "launches.csv": _launches(study),
        **{name: _with_launch(study, table) for name, table in tables.items()},
    }


def _estimate(study: Study) -> Iterator[Sequence[object]]:
    """Says that the other tables hold only a sample."""
    header, estimate = study.header, study.header.estimate
    assert estimate
    yield "estimated_cycles", "simulated_cycles", "instructions", "simulated_instructions"
    yield estimate.cycles, header.cycles, estimate.instructions, estimate.simulated_instructions


def _launches(study: Study) -> Iterator[Sequence[object]]:
    yield "launch", *LaunchLine.__struct_fields__, "cache", "tensors", "attrs", "tiling"
    for number, line in enumerate(launch_lines(study)):
        launch, (name, *figures) = study.header.launches[number], astuple(line)
        settings = map(settings_text, (launch.tensors, launch.attrs, launch.tiling))
        yield number, cell(name), *figures, *map(cell, (launch.cache, *settings))


def _with_launch(study: Study, table: Iterator[Sequence[Any]]) -> Iterator[Sequence[object]]:
    """Adds a last column to a table whose first is a row of the trace."""
    yield *next(table), "launch"
    launch = study.block_launch[study.columns.core].data
    yield from ((*line, launch[line[0]]) for line in table)


def _instructions(study: Study) -> Iterator[Sequence[object]]:
    header, columns = study.header, study.columns
    yield (
        *("row", "core", "block", "pipe", "name", "detail", "file", "line"),
        *("issue", "start", "release", "end", "waited_for", "bytes", "l2_hit_bytes"),
    )
    operations = [(each.pipe, cell(each.name), cell(each.detail)) for each in header.operations]
    sites = [(cell(site.file), site.line) for site in header.sites]
    blocks = [
        (str(study.seats[seat]), core.number)
        for core, seat in zip(header.cores, study.block_seat, strict=True)
    ]
    nbytes = study.nbytes.tolist()
    for row, values in enumerate(zip(*(column.data for column in columns), strict=True)):
        core, operation, site, _, *times, waited_for, _, hit_bytes = values
        yield (
            *(row, *blocks[core], *operations[operation], *sites[site], *times),
            *("" if waited_for == NO_ROW else waited_for, nbytes[operation], hit_bytes),
        )


def _accesses(study: Study) -> Iterator[Sequence[object]]:
    header, columns = study.header, study.columns
    yield (
        *("row", "core", "pipe", "start", "end", "mode", "memory", "buffer", "slot"),
        *("address", "bytes", "burst_bytes", "loops"),
    )
    for row in np.flatnonzero(study.is_work).tolist():
        operation, seat = study.operation(row), study.seats[study.seat[row]]
        when = row, str(seat), operation.pipe, columns.start.item(row), columns.end.item(row)
        for use in operation.accesses:
            buffer = header.buffers[use.buffer]
            address = columns.address.item(row) if buffer.memory is Memory.GM else use.address
            nbytes = use.burst_bytes * math.prod(count for count, _ in use.loops)
            loops = " ".join(f"{count}x{stride}" for count, stride in use.loops)
            what = use.mode, buffer.memory, cell(buffer.name), buffer.slot
            yield *when, *what, address, nbytes, use.burst_bytes, loops


def msprof_tables(study: Study) -> dict[str, Table]:
    """As the vendor writes them: six decimals, NA for what is missing, and a trailing comma.

    Several launches follow each other in each table, and a last column numbers them.
    """
    files: dict[str, list[dict[str, object]]] = {}
    for number, launch in enumerate(study.launches):
        which = {"launch": number} if study.header.launches else {}
        for name, rows in _msprof_rows(launch).items():
            files.setdefault(name, []).extend({**row, **which} for row in rows)

    def cells(values: Iterable[object]) -> list[object]:
        return [*(f"{each:.6f}" if isinstance(each, float) else each for each in values), ""]

    return {
        name: [*map(cells, rows[:1]), *(cells(row.values()) for row in rows)]
        for name, rows in files.items()
    }


def _msprof_rows(study: Study) -> dict[str, list[dict[str, object]]]:
    header = study.header
    cubes, vectors = (len(study.seats_of(kind)) for kind in (CoreKind.CUBE, CoreKind.VECTOR))
    blocks = Counter(core.kind for core in header.cores)
    mixed = bool(cubes and vectors)
    basic = {
        "Op Name": cell(header.name + " (a part, for an estimate)" * header.is_projected),
        "Op Type": "mix" if mixed else next(iter(study.kinds), NA),
        "Task Duration(us)": header.cycles / header.chip.clock_mhz,
        "Block Dim": blocks[CoreKind.CUBE] if mixed else blocks.total(),
        "Mix Block Dim": blocks[CoreKind.VECTOR] if mixed else NA,
        "Device Id": NA,
        "Pid": NA,
        "Current Freq": round(header.chip.clock_mhz),
        "Rated Freq": round(header.chip.clock_mhz),
    }
    ratio = max(1, blocks[CoreKind.VECTOR] // blocks[CoreKind.CUBE]) if mixed else 1
    profiles = [_Block(study, at, ratio) for at in range(len(header.cores))]
    return {
        "OpBasicInfo.csv": [basic],
        "PipeUtilization.csv": [each.identity() | each.pipes() for each in profiles],
        "Memory.csv": [each.identity() | each.memory() for each in profiles],
    }


class _Block:
    """One line of the vendor's tables. A coupled core fills the columns of both units."""

    def __init__(self, study: Study, number: int, vectors_per_cube: int) -> None:
        header, core = study.header, study.header.cores[number]
        self._chip, self._core, self._vectors_per_cube = header.chip, core, vectors_per_cube
        self._cycles = core.setup_cycles + core.end_cycle - core.start_cycle
        self._units = {"aiv"} if core.kind is CoreKind.VECTOR else {"aic"}
        if core.kind is CoreKind.MIX:
            self._units = set(_UNITS)
        busy = (lane.profiled_cycles(number) for lane in study.lanes)
        self._busy = dict(zip(PIPES, busy, strict=True))
        self._copies, self._pipe_bytes = Counter[Pipe](), Counter[Pipe]()
        self._path_bytes = Counter[str]()
        used = np.unique(
            study.columns.operation[core.first_row : core.stop_row], return_counts=True
        )
        for at, count in zip(*(each.tolist() for each in used), strict=True):
            operation = header.operations[at]
            if transfer := operation.transfer:
                self._copies[operation.pipe] += count * operation.count
                self._pipe_bytes[operation.pipe] += count * transfer.nbytes
                self._path_bytes[transfer.path] += count * transfer.nbytes

    def _own(self, columns: dict[str, object]) -> dict[str, object]:
        return {name: value if name[:3] in self._units else NA for name, value in columns.items()}

    def _gib_per_s(self, nbytes: int, cycles: float) -> float:
        return nbytes / _GIB * self._chip.clock_mhz * 1e6 / max(cycles, 1)

    def _ratio(self, pipe: Pipe) -> float:
        return float(self._busy[pipe] / max(self._cycles, 1))

    def _bytes(self, source: str = "", target: str = "") -> int:
        paths = self._path_bytes.items()
        return sum(n for path, n in paths if path.startswith(source) and path.endswith(target))

    def identity(self) -> dict[str, object]:
        block, sub_block = self._core.number, "cube0"
        if self._core.kind is CoreKind.VECTOR:
            block, number = divmod(block, self._vectors_per_cube)
            sub_block = f"vector{number}"
        return {"block_id": block, "sub_block_id": sub_block}

    def _times(self, unit: str) -> dict[str, object]:
        time_us = self._cycles / self._chip.clock_mhz
        return {f"{unit}_time(us)": time_us, f"{unit}_total_cycles": self._cycles}

    def pipes(self) -> dict[str, object]:
        columns: dict[str, object] = {}
        for unit, pipes in _UNITS.items():
            columns |= self._times(unit)
            for name, pipe in pipes.items():
                columns[f"{unit}_{name}_time(us)"] = self._busy[pipe] / self._chip.clock_mhz
                columns[f"{unit}_{name}_ratio"] = self._ratio(pipe)
                if pipe in _COPYING:
                    rate = self._gib_per_s(self._pipe_bytes[pipe], self._busy[pipe])
                    columns[f"{unit}_{name}_active_bw(GB/s)"] = rate
            columns[f"{unit}_icache_miss_rate"] = NA
        for name in _LAST_PIPE_COLUMNS:
            columns[name] = columns.pop(name)
        return self._own(columns)

    def memory(self) -> dict[str, object]:
        moved = {
            "aic_l1_read": self._bytes(source="L1"),
            "aic_l1_write": self._bytes(target="L1"),
            "aiv_ub_to_gm": self._path_bytes["UB_GM"],
            "aiv_gm_to_ub": self._path_bytes["GM_UB"],
        }
        read_bytes, written_bytes = self._bytes(source="GM"), self._bytes(target="GM")
        columns: dict[str, object] = {}
        for unit, pipes in _UNITS.items():
            columns |= self._times(unit)
            moved |= {f"{unit}_main_mem_read": read_bytes, f"{unit}_main_mem_write": written_bytes}
            for name, nbytes in moved.items():
                if name.startswith(unit):
                    columns[f"{name}_bw(GB/s)"] = self._gib_per_s(nbytes, self._cycles)
            for name, pipe in pipes.items():
                if name.startswith("mte"):
                    columns[f"{unit}_{name}_instructions"] = self._copies[pipe]
                    columns[f"{unit}_{name}_ratio"] = self._ratio(pipe)
        columns = self._own(columns)
        columns["read_main_memory_datas(KB)"] = read_bytes / _KIB
        columns["write_main_memory_datas(KB)"] = written_bytes / _KIB
        for path, (unit, suffix) in _PATH_COLUMNS.items():
            name, nbytes = path.replace("_", "_to_"), self._path_bytes[path]
            peak_bytes = self._chip.path_bytes_per_cycle.get(path, 0) * self._cycles
            exists = unit in self._units and peak_bytes
            columns[f"{name}_datas(KB){suffix}"] = nbytes / _KIB if exists else NA
            columns[f"{name}_bw_usage_rate(%){suffix}"] = (
                100 * nbytes / peak_bytes if exists else NA
            )
        return columns
