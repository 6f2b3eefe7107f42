"""The calls of a Matmul object, as the core that makes them sees them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from npusim.ascendc.context import NO_ADDRESS
from npusim.ascendc.decoding.chips import require_architecture
from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields
from npusim.ascendc.decoding.matmul.link import Link, Ticket, warn_without
from npusim.ascendc.decoding.matmul.matrices import ROLES, Matrices
from npusim.ascendc.decoding.matmul.requests import Format, Option, Policy, Request
from npusim.ascendc.decoding.matmul.station import Station, User, Work
from npusim.ascendc.decoding.places import IN_GM, NOWHERE
from npusim.ascendc.lacking import lacked
from npusim.base import limits
from npusim.base.dtypes import as_dtype
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.rules import require_memory
from npusim.isa.views import ceil_div
from npusim.library.multiplying.engine import Placed
from npusim.library.multiplying.products import Product, Stored, Tile, tiles_of
from npusim.program.recorder import ESTIMATE_ADVICE
from npusim.soc import CoreKind, Memory, Pipe

CALLS = Calls()
_CALLER = "Matmul's caller"
_LEAST_ROWS_PER_STEP = 3  # An Mmad, and a flag that is set and waited for.


@dataclass
class _Object:
    """`begun` of a round's `tiles` have been multiplied, and `taken` of those asked for."""

    round: int = -1
    tiles: Sequence[Tile] = ()
    begun: int = 0
    taken: int = 0
    last: Tile | None = None
    runs_ahead: bool = False
    in_workspace: Sequence[Placed] = ()
    ticket: Ticket = field(default=Ticket(None, 0))


class _Caller(NamedTuple):
    link: Link
    objects: dict[int, _Object]

    @classmethod
    def of(cls, core: Core) -> "_Caller":
        key = _CALLER, core.stream.block
        caller: _Caller = core.plans.get(key) or core.plans.setdefault(key, cls(Link(core), {}))
        return caller

    def object(self, identity: int) -> _Object:
        return self.objects.setdefault(identity, _Object())


class _Call:
    """One request."""

    def __init__(self, core: Core, site: int, fields: Fields) -> None:
        self.core, self.site, self.request = core, site, Request.of(fields)
        caller, settings = _Caller.of(core), self.request.settings
        self.link, self.state = caller.link, caller.object(settings.identity)
        self.station, self.matrices = self.link.station, Matrices(self.link, self.request)
        tops, shares = (settings.l1_top, settings.l0c_top), self.request.has(Option.SHARES_L1)
        self.user = User(core.stream.block, settings.identity, self.request.tiling, tops, shares)
        if self.request.a.format == Format.VECTOR:
            warn_without(core, "the faster load of CubeFormat::VECTOR")

    def require_within_limit(self, products: int = 1) -> None:
        """Before the tiles are listed. An estimate multiplies few of them."""
        recorder, shape, bases = self.core.recorder, self.request.shape, self.user.tiling[:3]
        down, across, steps = map(ceil_div, shape, bases)
        tiles = products * max(1, down * across)
        needed = max(tiles, steps) if recorder.sampler else tiles * max(1, steps)
        if needed * _LEAST_ROWS_PER_STEP > recorder.max_rows:
            m, n, k = shape
            message = (
                f"Matmul is to multiply {m:,} x {k:,} by {k:,} x {n:,}"
                f"{f', {products:,} times,' * (products > 1)} in {tiles * steps:,} steps, "
                "which need too many instructions"
            )
            advice = "" if recorder.sampler else f"{ESTIMATE_ADVICE}; "
            fix = f"check the tiling and SetTail; {advice}{limits.INSTRUCTIONS.advice}"
            raise fault(Kind.LIMIT, message, fix)

    def tiles(self, product: Product, in_groups: bool = False) -> list[Tile]:
        """Where the kernel cannot see the order, tiles that share a panel follow each other."""
        request, tiling, cube = self.request, self.user.tiling, self.request.cube
        self.require_within_limit()
        group = (max(1, cube.stepM), max(1, cube.stepN)) if in_groups else (1, 1)
        first_step = 0
        if request.has(Option.REORDER_K):
            along = max(tiling.a.along, tiling.b.along)
            panels = max(1, ceil_div(product.k, along * tiling.base_k))
            first_step = self.core.stream.block.ai_core % panels * along
        tiles = tiles_of(product, tiling, cube.iterateOrder == 1, group, first_step)
        if (policy := request.settings.policy) in (Policy.UPPER, Policy.LOWER):
            sign = 1 if policy == Policy.UPPER else -1
            return [
                tile
                for tile in tiles
                if sign * (tile.column // tiling.base_n - tile.row // tiling.base_m) >= 0
            ]
        if request.has(Option.PARTIAL_OUTPUT):
            return [tile._replace(steps=(k,)) for tile in tiles for k in tile.steps]
        return list(tiles)

    def result(self) -> tuple[Stored, Operand | None]:
        """Where the cube stores; and where that is then brought, if the kernel wants it in UB."""
        given, matrices = self.request.c, self.matrices
        if given.place == IN_GM:
            return matrices.result(matrices.in_gm(given.address, matrices.dtype(given))), None
        in_ub = matrices.in_core(given)
        if in_ub.memory is not Memory.UB:
            raise lacked(f"Matmul's results in {in_ub.memory}, other than by Iterate into CO1")
        if not self.core.has_vector:
            fix = "leave out ASCENDC_CUBE_ONLY, and call it from a vector core"
            raise fault(Kind.UNSUPPORTED, "a cube core has no UB for Matmul's result", fix)
        if self.request.call.atomic:
            raise lacked("Matmul's atomic results in UB")
        self.link.through_gm("L0C_UB")
        staged = self.link.staging("c" if self.request.is_joint else (self.core.stream.block, "c"))
        return matrices.result(Operand(staged, staged.address, in_ub.dtype)), in_ub

    def placed(self, result: Stored, tiles: Iterable[Tile], is_sequential: bool) -> list[Placed]:
        """Each tile in its place in the result, or else each packed in a block of its own."""
        if not is_sequential:
            return [(tile, result.part(tile.row, tile.column)) for tile in tiles]
        block, sized = self.user.tiling.base_m * self.user.tiling.base_n, self.matrices.sized
        return [
            (tile, sized(result.after(at * block), self.request.c, tile.rows, tile.columns))
            for at, tile in enumerate(tiles)
        ]

    def run(self, parts: Sequence[Sequence[Placed]]) -> None:
        """Multiplies and stores. Each part has an answer."""
        station, user, finish = self.station, self.user, self.request.finish
        everything = [each for part in parts for each in part]

        def work() -> Iterator[Pipe]:
            steps: Iterator[None] = iter(())
            if everything:
                station.order_stores()
                engine = station.engine(user, everything[0][0].product)
                if len(parts) == 1:
                    engine.run_all(everything, finish)
                else:
                    steps = engine.run(everything, finish)
            for part in parts:
                for _ in islice(steps, len(part)):
                    pass
                yield Pipe.FIX

        self.send(work, len(parts))

    def send(self, work: Work, answers: int = 1) -> None:
        link = self.link
        if self.request.has(Option.DUAL_MASTER) and link.peers and not link.is_remote:
            self.station.open(self.core, self.site)
            self.station.serve(work)
        else:
            self.state.ticket = link.send(work, self.site, answers, self.request.is_joint)

    def conclude(
        self, result: Stored, in_ub: Operand | None, parts: Iterable[tuple[Stored, int, int]]
    ) -> None:
        """Waits, unless the call is asynchronous, and brings parts of the result into UB."""
        if self.request.call.waits or in_ub:
            self.link.wait(self.state.ticket, self.site)
        if in_ub:
            for part, rows, columns in parts:
                self._fetch(in_ub, result, part, rows, columns)
            self.core.flags.stall_for(Pipe.MTE2, self.site)

    def _fetch(self, in_ub: Operand, result: Stored, part: Stored, rows: int, columns: int) -> None:
        """Of a joint result, each vector core gets a half."""
        if not self.request.is_joint:
            return self.link.fetch(in_ub, result, part, (rows, columns), self.site)
        require_architecture(
            self.core.soc, "Matmul that splits its result between vector cores", 3510
        )
        if self.request.settings.policy == Policy.SPLIT_N or part.width:
            raise lacked("Matmul's SplitN, and its SplitM of a result in NZ")
        half, is_second = ceil_div(rows, 2), self.core.stream.block.number % 2
        own = part.part(half * is_second, 0)
        if count := rows - half if is_second else half:
            self.link.fetch(in_ub, own, own, (count, columns), self.site)
        return None

    def multiply_next(self, into: Operand | None = None) -> None:
        state, station, user = self.state, self.station, self.user
        tile = state.tiles[state.taken]._replace(product=self.matrices.product())
        state.last, state.taken = tile, state.taken + 1
        accumulates = bool(self.request.call.accumulates)

        def work() -> Iterator[Pipe]:
            station.multiply(user, tile, into, accumulates)
            yield Pipe.M

        self.send(work)


@CALLS.named("Matmul::Iterate")
def _iterate(core: Core, _: str, site: int, fields: Fields) -> int:
    call = _Call(core, site, fields)
    request, state = call.request, call.state
    if request.has(Option.OUTER_PRODUCT):
        raise lacked("Matmul's Iterate with ScheduleType::OUTER_PRODUCT")
    if state.round != request.settings.round:
        state.round, state.tiles = request.settings.round, call.tiles(call.matrices.product())
        state.begun = state.taken = 0
        state.runs_ahead, state.in_workspace = not request.call.waits and call.link.is_remote, ()
        if state.runs_ahead and request.has(Option.C_IN_UB) and not request.is_joint:
            _fill_workspace(call)
    core.charge(site)
    if max(state.begun, state.taken) >= len(state.tiles):
        return False
    state.begun += 1
    if request.c.place != NOWHERE:
        into = call.matrices.in_core(request.c)
        require_memory("the result of Iterate", into, Memory.L0C)
        call.multiply_next(into)
    elif not state.in_workspace and (not state.runs_ahead or state.begun > state.taken):
        call.multiply_next()
        if request.call.waits:
            call.link.wait(state.ticket, site)
    return True


def _fill_workspace(call: _Call) -> None:
    """The cube goes through all tiles, and the vector core takes each when it is there."""
    request, matrices = call.request, call.matrices
    if request.settings.workspace == NO_ADDRESS:
        message = "an asynchronous Iterate keeps its tiles in a workspace, but has none"
        raise fault(Kind.OPERAND, message, "call SetWorkspace first")
    if request.call.accumulates:
        raise lacked("Matmul's asynchronous Iterate with enPartialSum")
    start = matrices.in_gm(request.settings.workspace, matrices.dtype(request.c))
    call.state.in_workspace = call.placed(matrices.result(start), call.state.tiles, True)
    call.run([[each] for each in call.state.in_workspace])


@CALLS.named("Matmul::GetTensorC")
def _get_result(core: Core, _: str, site: int, fields: Fields) -> int:
    call = _Call(core, site, fields)
    request, state, station, user = call.request, call.state, call.station, call.user
    if state.in_workspace:
        return _take_from_workspace(call)
    if not state.last and state.runs_ahead and state.taken < len(state.tiles):
        call.multiply_next()
    if not (tile := state.last) or request.c.place == NOWHERE:
        fix = "call Iterate once before each, and pass a tensor unless it is asynchronous into UB"
        raise fault(Kind.OPERAND, "GetTensorC has no tile to give", fix)
    (result, in_ub), finish = call.result(), request.finish
    ((_tile, part),) = call.placed(result, [tile], bool(request.call.is_sequential))

    def work() -> Iterator[Pipe]:
        station.store(user, part, finish)
        yield Pipe.FIX

    call.send(work)
    call.conclude(result, in_ub, [(part, tile.rows, tile.columns)])
    state.last = None if state.runs_ahead else tile
    return 0


def _take_from_workspace(call: _Call) -> int:
    """Gives the tile's offset there."""
    state, given = call.state, call.request.c
    if state.taken == len(state.in_workspace):
        message = f"GetTensorC has given all {state.taken} tiles, and would wait for ever"
        raise fault(Kind.DEADLOCK, message, "count the tiles of this core's own share")
    if given.place == IN_GM:
        raise lacked("Matmul's GetTensorC from its workspace to GM")
    (tile, part), at = state.in_workspace[state.taken], state.taken
    state.taken += 1
    call.link.wait(state.ticket, call.site, at)
    if given.place != NOWHERE:
        shape = tile.rows, tile.columns
        call.link.fetch(call.matrices.in_core(given), part, part, shape, call.site)
    return at * call.user.tiling.base_m * call.user.tiling.base_n


@CALLS.named("Matmul::IterateAll")
def _iterate_all(core: Core, _: str, site: int, fields: Fields) -> None:
    call = _Call(core, site, fields)
    if call.request.has(Option.PARTIAL_OUTPUT):
        raise fault(Kind.UNSUPPORTED, "IterateAll cannot give partial outputs", "use Iterate")
    product, (result, in_ub) = call.matrices.product(), call.result()
    is_sequential = bool(call.request.call.is_sequential)
    call.run([call.placed(result, call.tiles(product, not is_sequential), is_sequential)])
    call.conclude(result, in_ub, [(result, product.m, product.n)])


@CALLS.named("Matmul::IterateBatch")
def _iterate_batch(core: Core, _: str, site: int, fields: Fields) -> None:
    call = _Call(core, site, fields)
    (result, in_ub), arguments = call.result(), call.request.call
    count = max(arguments.batches_a, arguments.batches_b)
    call.require_within_limit(arguments.rounds * count)
    batches = list(call.matrices.batches(result))
    if arguments.is_sequential and not in_ub and not _is_packed(call, *batches[0]):
        raise lacked("Matmul's batches with enSequentialWrite, where that moves their tiles")
    rounds = groupby(enumerate(batches), lambda each: each[0] // count)
    call.run(
        [
            [
                each
                for _at, (product, c) in members
                for each in call.placed(c, call.tiles(product, True), False)
            ]
            for _round, members in rounds
        ]
    )
    call.state.taken = 0
    call.conclude(result, in_ub, [(c, product.m, product.n) for product, c in batches])


def _is_packed(call: _Call, product: Product, result: Stored) -> bool:
    """Whether writing tile after tile would put each element in the same place."""
    tiles = call.tiles(product)
    return call.placed(result, tiles, True) == call.placed(result, tiles, False)


@CALLS.named("Matmul::Wait", "Matmul::GetBatchTensorC")
def _wait(core: Core, name: str, site: int, fields: Fields) -> None:
    caller = _Caller.of(core)
    state = caller.object(fields[0])
    if name == "Matmul::Wait":
        return caller.link.wait(state.ticket, site)
    state.taken += 1
    return caller.link.wait(state.ticket, site, state.taken - 1)


@CALLS.named("Matmul::WaitGetTensorC")
def _wait_for_fetch(core: Core, _: str, site: int, fields: Fields) -> None:
    if core.has_vector:
        _Caller.of(core).link.order(Pipe.MTE2, Pipe.V, site)


@CALLS.named("Matmul::Share")
def _share(core: Core, _: str, site: int, fields: Fields) -> None:
    """A tensor in UB goes to GM as soon as it is set."""
    identity, role, nbytes, place, address = fields[:5]
    source, caller = core.places.operand(place, address, as_dtype("uint8")), _Caller.of(core)
    if source.memory is Memory.UB and core.has_vector:
        caller.link.through_gm("UB_L1")
        staged = caller.link.staging((core.stream.block, identity, ROLES[role]))
        caller.link.wait(caller.object(identity).ticket, site)
        caller.link.stage(source, nbytes, staged, site)


@CALLS.named("Matmul::End")
def _end(core: Core, _: str, site: int, fields: Fields) -> None:
    link = _Caller.of(core).link
    core.charge(site)
    if not link.is_remote:
        link.station.open(core, site)
        link.station.end()


@CALLS.named("Matmul::Set")
def _set(core: Core, _: str, site: int, fields: Fields) -> None:
    _Caller.of(core)
    core.charge(site)


@CALLS.named("Matmul::Serve")
def _serve(core: Core, _: str, site: int, fields: Fields) -> int:
    station = Station.of(core)
    station.open(core, site)
    return station.serve()


@CALLS.named("Matmul::argument")
def _argument(core: Core, _: str, site: int, fields: Fields) -> int:
    return Station.of(core).arguments[fields[0]]


@CALLS.named("Matmul::Without")
def _ignored(core: Core, _: str, site: int, fields: Fields) -> None:
    warn_without(core, core.context.texts[fields[0]])


@CALLS.named("Matmul::Disabled")
def _disabled(core: Core, _: str, site: int, fields: Fields) -> None:
    option = core.context.texts[fields[0]]
    core.warn(Doubt(Kind.UNSUPPORTED, f"npusim runs this call, but on a chip {option} removes it"))


def finish(core: Core, site: int) -> None:
    """A cube core serves until its vector cores have returned."""
    block = core.stream.block
    core.plans.pop((_CALLER, block), None)
    if block.kind is CoreKind.VECTOR and not core.soc.cores.coupled:
        Station.of(core).returned.add(block)
    else:
        Station.of(core).close(site)
