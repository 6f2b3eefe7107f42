"""The trace file: a NumPy archive of columns, with the header as JSON. Nothing is pickled."""

import os
import zipfile

import msgspec
import numpy as np
from msgspec.structs import astuple

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.files import replacing, user_path
from npusim.soc import Memory
from npusim.trace.columns import NO_ROW, Columns, Tables
from npusim.trace.header import FORMAT_VERSION, Header, format_for
from npusim.trace.launches import lengths, split


class _Version(msgspec.Struct):
    format: int


def write(path: str | os.PathLike[str], header: Header, columns: Columns, leases: Array) -> None:
    text = np.frombuffer(msgspec.json.encode(header), np.uint8)
    # np.savez_compressed has no quick level, and stamps the time into the file.
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in {"header": text, "leases": leases, **columns._asdict()}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> tuple[Header, Columns, Array]:
    try:
        file = user_path(path).open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file:
            return _read(zipfile.ZipFile(file), path)
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not an npusim trace, or is damaged or cut short") from None
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and msgspec each raise their own kinds.
        raise InputError(f"{path} is not an npusim trace, or is damaged: {error}") from None


def _read(archive: zipfile.ZipFile, path: object) -> tuple[Header, Columns, Array]:
    nbytes = sum(member.file_size for member in archive.infolist())
    if nbytes > limits.TRACE_BYTES.value:
        raise InputError(f"{path} unpacks to {nbytes:,} bytes; {limits.TRACE_BYTES.advice}")

    def array(name: str) -> Array:
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    text = array("header").tobytes()
    version = msgspec.json.decode(text, type=_Version).format
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has trace format {version}, newer than the format {FORMAT_VERSION} that this "
            "npusim reads; upgrade npusim"
        )
    _require(version >= 1, "the format")
    header = msgspec.json.decode(text, type=Header)
    columns, leases = Columns(*map(array, Columns._fields)), array("leases")
    _check_columns(header, columns, leases)
    _check_tables(header, columns)
    tables = Tables(header, columns, leases)
    _require(version == format_for(header.estimate, bool(header.launches)), "the format")
    if header.launches:
        _check_launches(tables)
    else:
        _check_times(header, columns)
    return header, columns, leases


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} out of range")


def _require_within(name: str, values: Array, least: int, stop: int) -> None:
    _require(values.dtype in (np.int32, np.int64), f"the type of {name}")
    _require(values.size == 0 or least <= values.min() <= values.max() < stop, name)


def _check_columns(header: Header, columns: Columns, leases: Array) -> None:
    rows, times = len(columns.operation), (0, header.cycles + 1)
    ranges = {
        "core": (0, len(header.cores)),
        "operation": (0, len(header.operations)),
        "site": (0, len(header.sites)),
        "waited_for": (NO_ROW, rows),
        "held_by": (NO_ROW, rows),
        **dict.fromkeys(("issue", "start", "release", "end"), times),
    }
    for name, column in columns._asdict().items():
        _require(column.shape == (rows,), f"the length of {name}")
        _require_within(name, column, *ranges.get(name, (0, 2**62)))
    in_order = (columns.issue <= columns.start) & (columns.start <= columns.release)
    _require((in_order & (columns.release <= columns.end)).all(), "times")
    _require(leases.ndim == 2 and leases.shape[1] == 3, "leases")
    _require_within("leases", leases[:, 0], 0, len(header.buffers))
    _require_within("leases", leases[:, 1:], 0, rows)


def _check_tables(header: Header, columns: Columns) -> None:
    row = 0
    for number, core in enumerate(header.cores):
        _require(row == core.first_row <= core.stop_row, "a core's rows")
        _require((columns.core[row : core.stop_row] == number).all(), "a core's rows")
        row = core.stop_row
    _require(row == len(columns.core), "a core's rows")
    for operation in header.operations:
        _require(
            all(0 <= use.buffer < len(header.buffers) for use in operation.accesses), "a buffer"
        )
        transfer = operation.transfer
        _require(not transfer or transfer.path in header.chip.path_bytes_per_cycle, "a path")
    _require(len(header.callers) in (0, len(header.sites)), "the callers")
    files = {site.file for path in header.call_paths for site in path}
    _require(files <= header.sources.keys(), "a source file")
    memories = {*header.chip.capacity_bytes, Memory.GM}
    _require(all(buffer.memory in memories for buffer in header.buffers), "a memory")


def _check_launches(whole: Tables) -> None:
    launches = whole.header.launches
    bounds = np.array([*(astuple(each.first) for each in launches), astuple(lengths(whole))])
    _require(not bounds[0].any() and (np.diff(bounds, axis=0) >= 0).all(), "a launch")
    _require(np.diff(bounds[:, 0]).tolist() == [each.cycles for each in launches], "a launch")
    _require(whole.header.launch_cycles == sum(each.launch_cycles for each in launches), "a launch")
    for header, columns, leases in split(whole):
        _check_columns(header, columns, leases)
        _check_tables(header, columns)
        _check_times(header, columns)


def _check_times(header: Header, columns: Columns) -> None:
    last_cycle = max((core.end_cycle for core in header.cores), default=0)
    _require(header.launch_cycles <= header.cycles == last_cycle, "the run's times")
    for core in header.cores:
        rows = slice(core.first_row, core.stop_row)
        _require(header.launch_cycles <= core.start_cycle, "a core's times")
        _require((columns.issue[rows] >= core.start_cycle).all(), "a core's times")
        _require(
            columns.end[rows].max(initial=core.start_cycle) == core.end_cycle, "a core's times"
        )
    cycles = np.array([each.cycles for each in header.operations], np.int64)
    _require((columns.release - columns.start >= cycles[columns.operation]).all(), "times")
