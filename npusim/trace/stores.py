"""Who stored the wrong elements of a tensor, and what they have in common."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from npusim.base.dtypes import Array
from npusim.base.findings import Location
from npusim.base.text import counted
from npusim.isa.instruction import Mode
from npusim.isa.views import Footprint
from npusim.program.program import Block
from npusim.soc import Memory
from npusim.trace.header import Access, Site
from npusim.trace.trace import Trace

_NO_STORE = -1
_MOST_NAMED = 3
_MOST = 0.75  # Of the tiles that a pattern names. A wrong one can have right values by chance.
_LEAST_IN_PATTERN = 4  # Fewer elements fall into some slice by chance.


class Blame(Struct, frozen=True):
    """`core` stored the first wrong element at `location`. Both are None if no instruction did.

    `cores` stored wrong ones, in `tiles` stores. `shared` has those of "core", "tile", "tail",
    "turn" and "line" that hold for all the wrong ones, and not for all elements.
    """

    tensor: str
    index: tuple[int, ...]
    core: str | None
    location: Location | None
    cores: tuple[str, ...]
    tiles: int
    shared: tuple[str, ...]
    pattern: str

    def __str__(self) -> str:
        return (
            f"{self.location.excerpt()}\n  {self.pattern}" if self.location else f"  {self.pattern}"
        )

    def in_one_line(self) -> str:
        first = f"{self.core} stored it at {self.location}; " if self.location else ""
        return first + self.pattern


def location_of(trace: Trace, site: int, label: str) -> Location:
    """It quotes the source as it was when the kernel ran."""

    def located(line: Site, label: str = "", callers: Sequence[Site] = ()) -> Location:
        source = trace._study.source(line)
        return Location(line.file, line.line, source, label, tuple(map(located, callers)))

    line, *callers = trace.header.call_paths[site]
    return located(line, label, callers)


def cores_text(cores: Sequence[str]) -> str:
    return " and ".join(cores) if len(cores) < _MOST_NAMED else f"{len(cores):,} cores"


def elements_text(name: str, shape: tuple[int, ...], flat: Array) -> str:
    """As a slice if they are one, from distinct flat indices in order."""
    if len(inside := flat[flat < math.prod(shape)]) < len(flat):
        beyond = f"{counted(len(flat) - len(inside), 'element')} past the end of {name}"
        return f"{elements_text(name, shape, inside)} and {beyond}" if len(inside) else beyond
    box, size = _box(name, [np.unique(each) for each in np.unravel_index(flat, shape or (1,))])
    return box if size == len(flat) else f"{len(flat):,} elements of {box}"


def _box(name: str, axes: Sequence[Array]) -> tuple[str, int]:
    """The least slice that has these indices on each axis, and its size."""
    parts, size = [], 1
    for axis in axes:
        step = int(np.gcd.reduce(np.diff(axis), initial=0)) or 1
        stretch = f"{axis[0]}:{axis[-1] + 1}" + f":{step}" * (step > 1)
        parts.append(stretch if len(axis) > 1 else str(axis[0]))
        size *= int(axis[-1] - axis[0]) // step + 1
    return f"{name}[{', '.join(parts)}]", size


def _filled_slice(name: str, wrong: Array) -> str:
    """A slice that the wrong ones mostly fill, if it is at most half of the tensor."""
    count, axes = np.count_nonzero(wrong), range(wrong.ndim)
    if count < _LEAST_IN_PATTERN or 2 * count > wrong.size:
        return ""
    others = (tuple(other for other in axes if other != axis) for axis in axes)
    box, size = _box(name, [np.flatnonzero(wrong.any(axis=each)) for each in others])
    return box if size < 2 * count and 2 * size <= wrong.size else ""


class _Stores:
    """A tensor's stores in the order of their ends, and the last one to reach each element."""

    def __init__(self, trace: Trace, name: str, size: int) -> None:
        header, columns = trace.header, trace.columns
        uses: dict[int, Access] = {
            number: use
            for number, operation in enumerate(header.operations)
            for use in operation.accesses
            if use.mode is not Mode.READ
            and (header.buffers[use.buffer].name, header.buffers[use.buffer].memory)
            == (name, Memory.GM)
        }
        rows = np.flatnonzero(np.isin(columns.operation, list(uses)))
        self.rows = rows = rows[np.argsort(columns.end[rows], kind="stable")]
        self.core, self.site = columns.core[rows], columns.site[rows]
        self.last: Array = np.full(size, _NO_STORE, np.int32)
        if not len(rows):
            return
        buffer = header.buffers[next(iter(uses.values())).buffer]
        shapes = {at: Footprint(use.burst_bytes, use.loops) for at, use in uses.items()}
        starts, itemsize = (columns.address[rows] - buffer.address).tolist(), buffer.nbytes // size
        steps = (step for each in shapes.values() for _, step in (*each.loops, (1, each[0])))
        unit = math.gcd(itemsize, *starts, *steps)
        room_bytes = max(buffer.nbytes, max(starts) + max(x.span_bytes for x in shapes.values()))
        last = np.full(room_bytes // unit, _NO_STORE, np.int32)
        for at, number in enumerate(columns.operation[rows].tolist()):
            burst_bytes, loops = shapes[number]
            shape, strides = zip(*loops, (burst_bytes // unit, unit), strict=True)
            offset, *strides_ = (x // unit * last.itemsize for x in (starts[at], *strides))
            np.ndarray(shape, last.dtype, last, offset, strides_).fill(at)
        self.last = last[: buffer.nbytes // unit].reshape(size, -1).max(axis=1)


def blame(trace: Trace, name: str, wrong: Array) -> Blame:
    """`wrong` marks elements of the tensor with that name, and has its shape."""
    shape, flat = wrong.shape or (1,), wrong.ravel()
    stores, first = _Stores(trace, name, flat.size), int(flat.argmax())
    element = elements_text(name, shape, np.array([first]))
    index = tuple(map(int, np.unravel_index(first, shape)))
    # The first bin is for what nothing stored.
    held, spoilt = (
        np.bincount(each + 1, minlength=len(stores.rows) + 1)
        for each in (stores.last, stores.last[flat])
    )
    unstored, held, spoilt = int(spoilt[0]), held[1:], spoilt[1:]
    names = [str(Block(each.kind, each.number, each.seat)) for each in trace.header.cores]
    cores = tuple(names[at] for at in np.unique(stores.core[spoilt > 0]))
    tiles = int(np.count_nonzero(spoilt))
    shared: dict[str, str] = {}
    if unstored:
        pattern = f"no instruction stored {unstored:,} of the wrong ones"
    else:
        shared = _shared(trace, stores, wrong.reshape(shape), held, spoilt, cores)
        in_all = counted(int(np.count_nonzero(held)), "tile")
        busy = counted(len(np.unique(stores.core[held > 0])), "core")
        within = f"in {box}, " if (box := _filled_slice(name, wrong.reshape(shape))) else ""
        spread = f"they are {within}in {tiles:,} of {in_all}, on {len(cores):,} of {busy}"
        common = f"share {', '.join(shared.values())}" if shared else "share no core, tile or tail"
        pattern = f"the wrong ones {common}; {spread}"
        if np.count_nonzero(held) == 1 and not shared:
            pattern = f"that one store wrote all of {name}"
    core = place = None
    if (at := stores.last[first]) != _NO_STORE:
        core = names[stores.core[at]]
        place = location_of(trace, stores.site[at], f"{core} stores {element}")
    return Blame(name, index, core, place, cores, tiles, tuple(shared), pattern)


def _shared(
    trace: Trace, stores: _Stores, wrong: Array, held: Array, spoilt: Array, cores: Sequence[str]
) -> dict[str, str]:
    """Each store is a tile. It `held` so many elements in the end, and `spoilt` some of them."""
    is_used, is_bad = held > 0, spoilt > 0
    paths = trace._study.call_path[stores.rows]
    shared = {}
    if len(cores) == 1 < len(np.unique(stores.core[is_used])):
        shared["core"] = f"a core ({cores[0]})"
    if np.count_nonzero(is_bad) == 1 < np.count_nonzero(is_used):
        own = np.flatnonzero(is_used & (stores.core == stores.core[is_bad][0]))
        shared["tile"] = f"a tile (store {is_bad[own].argmax() + 1:,} of its core's {len(own):,})"
    if tail := _tail(stores, wrong, held, spoilt):
        shared["tail"] = f"a tail ({tail})"
    elif turn := _turn(stores.core[is_used], is_bad[is_used]):
        shared["turn"] = f"a turn ({turn})"
    if len(np.unique(paths[is_bad])) == 1 < len(np.unique(paths[is_used])):
        shared["line"] = "that line"
    return shared


def _tail(stores: _Stores, wrong: Array, held: Array, spoilt: Array) -> str:
    is_used, is_bad, flat = held > 0, spoilt > 0, wrong.ravel()
    if held[is_bad].max() < held.max() and 2 * held[held <= held[is_bad].max()].sum() <= held.sum():
        return (
            f"tiles of up to {held[is_bad].max():,} elements, where a full one has {held.max():,}"
        )
    width = wrong.shape[-1]
    columns = np.flatnonzero(wrong.reshape(-1, width).any(axis=0))
    if columns[-1] == width - 1 and 2 * columns[0] > width:
        where = "each row" if wrong.size > width else "the tensor"
        return f"the last {counted(width - int(columns[0]), 'element')} of {where}"
    goes_right_again = flat[:-1] & ~flat[1:] & (stores.last[:-1] == stores.last[1:])
    if not goes_right_again.any() and (2 * spoilt < held)[is_bad].all():
        return "the end of each of their tiles"
    finals = dict(zip(stores.core[is_used].tolist(), np.flatnonzero(is_used).tolist(), strict=True))
    tiles_on_core = np.bincount(stores.core[is_used])[stores.core[is_bad]]
    if (tiles_on_core > 1).all() and {*np.flatnonzero(is_bad).tolist()} <= {*finals.values()}:
        return "the last tile of a core"
    return ""


def _turn(core: Array, is_bad: Array) -> str:
    """Where the bad tiles come in their cores' loops, if most tiles that come there are bad."""
    order = np.argsort(core, kind="stable")
    core, is_bad = core[order], is_bad[order]
    turn = np.arange(len(core)) - np.searchsorted(core, core)
    is_affected = np.isin(core, core[is_bad])
    turn, is_bad = turn[is_affected], is_bad[is_affected]
    if np.count_nonzero(is_bad) == 1 or is_bad.all():
        return ""
    patterns = {
        "the first tile of a core": turn == 0,
        "every other tile of a core, from its first": turn % 2 == 0,
        "every other tile of a core, from its second": turn % 2 == 1,
        "all but the first tile of a core": turn > 0,
    }
    for words, fits in patterns.items():
        if fits[is_bad].all() and is_bad[fits].mean() > _MOST:
            return words
    return ""
