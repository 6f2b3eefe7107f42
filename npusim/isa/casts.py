"""The cast instruction."""

from npusim.base.dtypes import Array, name_of
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.repeats import lower
from npusim.isa.rounding import convert
from npusim.isa.rules import stretched
from npusim.isa.vector import cast_route, require_legal_overlap, require_support, vector_instruction
from npusim.isa.views import View
from npusim.soc import RoundMode, Soc


def cast(soc: Soc, dst: View, src: View, mode: str | None, saturate: bool) -> Instruction | None:
    require_support(soc, "cast", None, dst, src)
    rounding = _rounding(soc, name_of(src.dtype), name_of(dst.dtype), mode)
    src = stretched("cast", src, dst)
    if dst.size == 0:
        return None
    form = lower("cast", dst, src)
    require_legal_overlap("cast", dst, src)

    def compute(out: Array, values: Array) -> None:
        out[...] = convert(values, out.dtype, rounding, saturate).reshape(out.shape)

    option = f"from {src.dtype} {rounding}"
    return vector_instruction(soc, "cast", form, (dst, src), compute, option=option)


def _rounding(soc: Soc, src: str, dst: str, mode: str | None) -> RoundMode:
    modes = soc.cast_modes(src, dst)
    if not modes:
        route = cast_route(soc, src, [dst])
        targets = [name for name in soc.vector.casts.get(src, ()) if soc.cast_modes(src, name)]
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no cast from {src} to {dst}; it casts {src} to "
            f"{', '.join(targets) or 'nothing'}",
            "use core.copy" if src == dst else f"cast {' -> '.join(route)}" if route else "",
        )
    if mode is None:
        return RoundMode.RINT if RoundMode.RINT in modes else modes[0]
    rounding = member(RoundMode, str(mode).lower().removeprefix("cast_"), "rounding mode")
    if rounding not in modes:
        message = f"on {soc.name}, the cast from {src} to {dst} has no mode {rounding}"
        raise fault(Kind.UNSUPPORTED, message, f"choose from {', '.join(modes)}")
    return rounding
