"""Studies of the vector unit, between double-buffered loads and stores."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from npusim.isa.views import ceil_div
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES

_LANES = REPEAT_BYTES // 4  # Of 32 bits.


def _hand_over(core: Core, event: str, slot: int = 0) -> None:
    core.set_flag(event, slot)
    core.wait_flag(event, slot)


def _stream(
    core: Core,
    tiles: Sequence[Sequence[Tensor]],
    slots: Sequence[Sequence[Tensor]] = (),
    l2: bool = True,
) -> Iterator[Sequence[Tensor]]:
    """A tile is views of GM: the sources, and last the result. Yields their places in UB.

    The originals set their flags by hand, which costs the scalar unit less than a queue does.
    """
    slots = slots or [
        [core.buffer(f"slot {slot}", each.shape, each.dtype) for each in tiles[0]]
        for slot in (0, 1)
    ]
    for turn, (*sources, result) in enumerate(tiles):
        slot, is_reused, is_needed_again = turn % 2, turn >= 2, turn + 2 < len(tiles)
        *held, made = slots[slot]
        held = [place[: len(source)] for place, source in zip(held, sources, strict=True)]
        if is_reused:
            core.wait_flag("V_MTE2", slot)
        for place, source in zip(held, sources, strict=True):
            core.copy(place, source, l2=l2)
        _hand_over(core, "MTE2_V", slot)
        if is_reused:
            core.wait_flag("MTE3_V", slot)
        yield [*held, made]
        if is_needed_again:
            core.set_flag("V_MTE2", slot)
        _hand_over(core, "V_MTE3", slot)
        core.copy(result, made[..., : result.shape[-1]])
        if is_needed_again:
            core.set_flag("MTE3_V", slot)


def _shares(core: Core, tensors: Sequence[Tensor], tile: int) -> list[list[Tensor]]:
    flat = [each.reshape(-1) for each in tensors]
    return [[each[part] for each in flat] for part in core.tiles(flat[0].size, tile)]


def gelu_of(core: Core, y: Tensor, x: Tensor) -> None:
    """The form with a cubic and one exp."""
    core.mul(y, x, x)
    core.mul(y, y, x)
    core.muls(y, y, 0.044715)
    core.add(y, y, x)
    core.muls(y, y, -1.595769)
    core.exp(y, y)
    core.adds(y, y, 1)
    core.div(y, x, y)


def _tail(core: Core, y: Tensor) -> None:
    """Five more steps that each need the last."""
    core.adds(y, y, 1)
    core.mul(y, y, y)
    core.muls(y, y, -0.5)
    core.adds(y, y, 2)
    core.exp(y, y)


def gelu(
    core: Core,
    x: Tensor,
    y: Tensor,
    *,
    tile: int,
    loops: int = 0,
    tail: bool = False,
    lanes: int = _LANES,
) -> None:
    """In so many register `loops`, or call by call. Each turn uses only so many `lanes`."""
    for source, result in _stream(core, _shares(core, (x, y), tile)):
        a, b = source.reshape(-1, _LANES), result[: len(source)].reshape(-1, _LANES)
        for first in range(0, _LANES, lanes):
            used = slice(first, first + lanes)
            with core.fused() if loops else nullcontext():
                gelu_of(core, b[:, used], a[:, used])
                if tail and loops == 1:
                    _tail(core, b[:, used])
        if tail and loops == 2:
            with core.fused():
                _tail(core, b)


def to_fractals(
    core: Core, x: Tensor, y: Tensor, *, tile: Sequence[int], pitch: int, gap_bytes: int = 0
) -> None:
    """Moves each block of a row into its strip. In UB the strips lie `pitch` blocks apart."""
    (height, width), line = tile, BLOCK_BYTES // x.dtype.itemsize
    strips, sources = width // line, [core.buffer("rows", tile, x.dtype) for _ in range(2)]
    slots = []
    for source in sources:
        core.buffer("gap", gap_bytes, "uint8")
        slots.append((source, core.buffer("strips", (strips, pitch * line), x.dtype)))
    # The cores form a grid that is eight wide, and share the rows of tiles as evenly as they can.
    (band, across), bands = divmod(core.index, 8), core.count // 8
    tops, share = range(0, len(x), height), x.shape[1] // 8
    tops = tops[ceil_div(band * len(tops), bands) : ceil_div((band + 1) * len(tops), bands)]
    tiles = [
        (
            x[top : top + height, left : left + width],
            y[left // line :][:strips, top * line : (top + height) * line],
        )
        for top in tops
        for left in range(across * share, (across + 1) * share, width)
    ]
    for rows, made in _stream(core, tiles, slots):
        by_row = made.reshape(strips, pitch, line).swapaxes(0, 1)[: len(rows)]
        core.copy(by_row, rows.reshape(-1, strips, line))


def softmax(
    core: Core,
    x: Tensor,
    y: Tensor,
    *,
    tile_rows: int,
    rows: int = 1,
    functions: int = 0,
    recomputes: bool = False,
) -> None:
    """So many `rows` at a time, in one or three register `functions`, or else call by call."""
    each, width = len(x) // core.count, x.shape[1]
    tops = range(core.index * each, (core.index + 1) * each, tile_rows)
    tiles = [(x[top : top + tile_rows], y[top : top + tile_rows]) for top in tops]
    totals = core.buffer("totals", 8, x.dtype)[:rows]
    peaks, sums = (core.buffer(name, (8, 1, 8), x.dtype)[:rows] for name in ("peaks", "sums"))

    def by_way_of_scalars(a: Tensor, b: Tensor) -> None:
        core.reduce_max(totals, a)
        core.adds(a, a, -core.get(totals))
        core.exp(b, a)
        core.reduce_sum(totals, b)
        core.muls(b, b, 1 / core.get(totals))

    def in_registers(a: Tensor, b: Tensor) -> None:
        in_blocks, out_blocks = (t.reshape(rows, width // 8, 8) for t in (a, b))
        core.reduce_max(totals, a)
        with core.fused():
            core.brcb(peaks[:, 0], totals)
            core.sub(out_blocks, in_blocks, peaks)
            core.exp(b, b)
            core.reduce_sum(totals, b)
        with core.fused():
            core.brcb(sums[:, 0], totals)
            if recomputes:
                core.sub(out_blocks, in_blocks, peaks)
                core.exp(b, b)
            core.div(out_blocks, out_blocks, sums)

    for source, result in _stream(core, tiles):
        for top in range(0, tile_rows, rows):
            with core.fused() if functions == 1 else nullcontext():
                normalise = in_registers if functions else by_way_of_scalars
                normalise(source[top : top + rows], result[top : top + rows])


def divide(core: Core, x: Tensor, y: Tensor, z: Tensor, *, passes: int) -> None:
    """All in one tile. The original on register pairs divides each element twice."""
    slot = [core.buffer(each.name, each.size, each.dtype) for each in (x, y, z)]
    for a, b, c in _stream(core, [(x, y, z)], [slot]):
        for _ in range(passes):
            core.div(c, a, b)


def floor_mod(core: Core, x: Tensor, y: Tensor, z: Tensor, *, tile: int) -> None:
    """The remainder with the divisor's sign: a division, corrected where the signs differ."""
    spare = core.buffer("spare", tile, x.dtype)
    differ, is_left = (core.buffer(name, tile // 8, "uint8") for name in ("differ", "is left"))
    for a, b, rest in _stream(core, _shares(core, (x, y, z), tile), l2=False):
        with core.fused():
            core.div(rest, a, b)
            core.mul(rest, rest, b)
            core.sub(rest, a, rest)
            core.xor(spare, rest, b)
            core.compare_scalar(differ, spare, 0, "LT")
            core.compare_scalar(is_left, rest, 0, "NE")
            core.and_(differ, differ, is_left)
            core.add(spare, rest, b)
            core.select(rest, differ, spare, rest)
