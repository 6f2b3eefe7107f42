"""The instructions that Mmad and its variants stand for."""

from typing import NamedTuple

from npusim.ascendc.decoding.bursts import Ends, Lowerings
from npusim.ascendc.decoding.core import Doubt
from npusim.ascendc.decoding.places import NOWHERE
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fractals import packed
from npusim.isa.machine import Form, Mmad, Operand, Side
from npusim.isa.views import round_up
from npusim.soc import Memory
from npusim.soc.terms import FRACTAL_ROWS, Order

LOWER = Lowerings()


class _Params(NamedTuple):
    m: int
    k: int
    n: int
    from_zero: int
    from_table: int
    unit_flag: int
    aligns_k: int
    gemv: int
    hf32: int
    ties_to_zero: int


@LOWER.named("Mmad")
def _plain(call: Ends, *fields: int) -> list[Form]:
    form = _product(call, *fields)
    if "float4" in form.formats[0]:
        raise fault(Kind.UNSUPPORTED, "Mmad takes no 4-bit floats", "use MmadMx")
    return [form]


@LOWER.named("MmadMx")
def _scaled(call: Ends, *fields: int) -> list[Form]:
    form = _product(call, *fields)
    if "float4" not in form.formats[0] and "float8_" not in form.a.dtype.name:
        raise fault(Kind.UNSUPPORTED, f"MmadMx takes 4- and 8-bit floats, not {form.a}")
    return [form._replace(side=(Side.SCALES, call.core.places.whole(Memory.L0X)))]


@LOWER.named("MmadWithSparse")
def _sparse(call: Ends, *fields: int) -> list[Form]:
    form = _product(call, *fields)
    if form.a.dtype != "int8":
        raise fault(Kind.UNSUPPORTED, f"MmadWithSparse takes int8, not {form.a}")
    return [form._replace(side=(Side.INDICES, call.core.places.whole(Memory.L0X)), gemv=False)]


def _product(call: Ends, *fields: int) -> Mmad:
    places, c, a, params = call.core.places, call.dst, call.src, _Params(*fields[6:])
    b = places.operand(fields[0], fields[1], places.stored_as(fields[2]))
    formats = call.format, places.format(fields[2])
    if params.hf32 and a.dtype == "float32":
        formats = ("hf32 ties to zero",) * 2 if params.ties_to_zero else ("hf32",) * 2
    bias = None
    if fields[3] != NOWHERE:
        bias = places.operand(fields[3], fields[4], places.stored_as(fields[5]))
    elif params.from_table:
        bias = Operand(places.whole(Memory.BT), 0, c.dtype)
    if bias and params.from_zero:
        message = "with cmatrixInitVal, Mmad starts from zero and leaves its bias out"
        call.doubts.append(Doubt(Kind.OPERAND, message, "set cmatrixInitVal to false"))
    if params.from_zero or (bias and bias.memory is Memory.L0C):
        bias = None
    form = Mmad(c, a, b, *params[:3], not params.from_zero, bias=bias, formats=formats)
    form = form._replace(unit_flag=params.unit_flag, gemv=bool(params.gemv))
    return _with_aligned_k(call, form) if params.aligns_k and a.dtype == "float32" else form


def _with_aligned_k(call: Ends, form: Mmad) -> Mmad:
    """A transposing load leaves the rows of fractals in L0A 16 long along k, not 8."""
    soc, k = call.core.soc, round_up(form.k, FRACTAL_ROWS)
    c, a = packed(soc, form.c, form.m, form.n), packed(soc, form.a, form.m, k)
    if a.order is not Order.ZZ:
        return form
    return form._replace(strides=(c.stride, a.stride, packed(soc, form.b, k, form.n).stride))
