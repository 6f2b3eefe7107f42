"""The cast instruction."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from npusim.base.dtypes import Array, name_of
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect
from npusim.isa.lanes import Box
from npusim.isa.lockstep import Lockstep, view_of
from npusim.isa.machine import Vector
from npusim.isa.rounding import convert
from npusim.isa.rules import Placed
from npusim.isa.vector import cast_route, require_support
from npusim.soc import RoundMode, Soc


@dataclass(frozen=True, eq=False)
class Cast(Lockstep):
    """Operands: dst, src. Options: the rounding mode or None, and whether it saturates."""

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_support(soc, self.name, None, *operands)
        rounding_of(soc, operands, options[0])

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, src = (view_of(soc, op, box, position) for position in (0, 1))
        rounding = rounding_of(soc, op.operands, op.options[0])
        always = (name_of(src.dtype), name_of(dst.dtype)) in soc.arithmetic.saturated_casts
        saturates = always or bool(op.options[1])

        def compute(out: Array, values: Array) -> None:
            out[...] = convert(values, out.dtype, rounding, saturates).reshape(out.shape)

        return Effect((dst,), (src,), compute)

    def note(self, soc: Soc, op: Vector) -> str:
        return f"from {op.operands[1].dtype} {rounding_of(soc, op.operands, op.options[0])}"


def rounding_of(soc: Soc, operands: Sequence[Placed], mode: Hashable) -> RoundMode:
    dst, src = (name_of(operand.dtype) for operand in operands)
    modes = soc.cast_modes(src, dst)
    if not modes:
        route = cast_route(soc, src, [dst])
        targets = [name for name in soc.vector.casts.get(src, ()) if soc.cast_modes(src, name)]
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no cast from {src} to {dst}; it casts {src} to "
            f"{', '.join(targets) or 'nothing'}",
            "use a copy" if src == dst else f"cast {' -> '.join(route)}" if route else "",
        )
    if mode is None:
        return RoundMode.RINT if RoundMode.RINT in modes else modes[0]
    rounding = member(RoundMode, str(mode).lower().removeprefix("cast_"), "rounding mode")
    if rounding not in modes:
        message = f"on {soc.name}, the cast from {src} to {dst} has no mode {rounding}"
        raise fault(Kind.UNSUPPORTED, message, f"choose from {', '.join(modes)}")
    return rounding
