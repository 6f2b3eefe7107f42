"""Register functions. runtime/steps.cpp sends each distinct one once, and then only its scalars."""

from functools import cache, partial
from itertools import chain

import numpy as np

from npusim.ascendc.decoding.chips import require_registers
from npusim.ascendc.decoding.core import WORD, Calls, Core, Fields
from npusim.ascendc.decoding.places import ANYWHERE_IN_UB, FORMAT_NAMES
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import NAMES, as_dtype
from npusim.base.findings import Location
from npusim.isa.formats import FORMATS
from npusim.isa.machine import Operand, Switch
from npusim.isa.registers.function import RegisterFunction
from npusim.isa.registers.planning import Setting
from npusim.isa.registers.steps import MASK, Form, Register, Step
from npusim.isa.views import Buffer
from npusim.program.unknown import UNKNOWN
from npusim.soc import Memory

CALLS = Calls()
_STEP_WORDS = 11
_BYTE = as_dtype("uint8")
_TWO_NUMBERS = Register(as_dtype("uint32"))  # What a byte of two 4-bit codes is cast with.
_APPENDED = "GetSpr"  # The register AR, by the call that reads it.


@CALLS.named("register steps")
def _take_steps(core: Core, _: str, site: int, fields: Fields) -> None:
    core.step_words.append(fields)


@CALLS.named("register scalars")
def _take_scalars(core: Core, _: str, site: int, fields: Fields) -> None:
    core.scalar_words += fields


@CALLS.named("register function")
def _call(core: Core, name: str, site: int, fields: Fields) -> None:
    """The fields are a digest of the steps, and the places that the kernel has pointers to."""
    require_registers(core.soc)
    scalars = np.array([*core.scalar_words, core.results.get(_APPENDED, 0)], np.int64)
    words, core.step_words, core.scalar_words = core.step_words, [], []
    if not core.has_vector:
        return core.skips("a register function")
    words = core.plans.setdefault((name, fields[0]), words)
    key = name, fields[0], core.saturation
    if key not in core.plans:
        setting = Setting(core.soc, _buffers(core, fields[1:]), partial(_located, core))
        function = RegisterFunction(setting, _steps(core, [*chain(*words)]))
        core.plans[key] = function, {}
    function, known = core.plans[key]
    rehearsal = None
    if function.is_steered:
        ub = core.places.whole(Memory.UB)
        rehearsal = function.rehearse(core.in_ub(Operand(ub, 0, _BYTE), ub.nbytes), scalars)
    stretches = tuple(rehearsal.stretches) if rehearsal else ()
    if stretches not in known:
        known[stretches] = function.races(rehearsal), core.add(function.instruction(stretches))
    (faults, warnings), (number, doubts) = known[stretches]
    for finding in faults:
        core.stream.report(finding)
    for finding in warnings:
        core.stream.warn(finding)
    for doubt in doubts:
        core.warn(doubt)
    appended_bytes = core.run(number, site, 0, (scalars,))
    core.results[_APPENDED] = 0 if appended_bytes is UNKNOWN else appended_bytes
    return None


@CALLS.named(_APPENDED, "ClearSpr")
def _appended(core: Core, name: str, site: int, fields: Fields) -> int:
    require_registers(core.soc)
    if name == "ClearSpr":
        core.results[_APPENDED] = 0
    core.charge(site)
    return int(core.results.get(_APPENDED, 0))


@CALLS.named("MoveMask")
def _mask_word(core: Core, _: str, site: int, fields: Fields) -> int:
    return int(np.uint64(core.mask >> 64 * fields[0] & WORD).view(np.int64))


def _located(core: Core, site: int, label: str) -> Location:
    return core.recorder.sites[site].located(label)


def _buffers(core: Core, places: Fields) -> "partial[Buffer]":
    pointed = [core.places.buffer(place) for place in places]
    return partial(_buffer_at, core, [each for each in pointed if each.memory is Memory.UB])


def _buffer_at(core: Core, latest_first: list[Buffer], address: int) -> Buffer:
    for buffer in latest_first:
        if 0 <= address - buffer.address < buffer.nbytes:
            return buffer
    return core.places.buffer(ANYWHERE_IN_UB, address)


def _steps(core: Core, words: list[int]) -> list[Step]:
    form_of, steps = cache(partial(_form, core)), []
    for at in range(0, len(words), _STEP_WORDS):
        text, site, result, *sources, address, count, scalar, variable = words[
            at : at + _STEP_WORDS
        ]
        form = form_of(text)
        inputs = tuple(sources[: len(form.sources)])
        site = core.context.site(site)
        steps.append(Step(form, site, result, inputs, address, count, scalar, variable))
    return steps


def _form(core: Core, text: int) -> Form:
    opcode, *operands, words = core.context.texts[text].split(";")
    described = [[each.rpartition("*") for each in part.split(",") if each] for part in operands]
    results, sources = (tuple(_register(x, int(n)) for x, _, n in part) for part in described)
    options = [word for word in words.split() if not word.endswith("=0")]
    if opcode == "cast":
        return _cast(core, Form(opcode, results, sources), options, *(x[0][0] for x in described))
    if dtype := next((each.dtype for each in results if each != MASK), None):
        options += core.saturation.switches(dtype)
    return Form(opcode, results, sources, tuple(options))


def _cast(core: Core, form: Form, options: list[str], dst: str, src: str) -> Form:
    if "hybrid" in options:
        raise lacked("the rounding mode CAST_HYBRID")
    if "global" in options and dst != "float32":
        like = np.dtype(np.int8 if "int" in dst else np.float16)
        options += [Switch.SATURATE] * core.saturation.in_casts_to(like)
    if not (coded := [FORMAT_NAMES[name] for name in (src, dst) if name in FORMAT_NAMES]):
        return form._replace(options=tuple(options))
    options[1:1] = (FORMAT_NAMES.get(name, name) for name in (src, dst))
    result, source = (
        _TWO_NUMBERS if each.dtype.itemsize == FORMATS[coded[0]].per_element == 2 else each
        for each in (form.results[0], form.sources[0])
    )
    return Form("coded_cast", (result,), (source, MASK), tuple(options))


def _register(name: str, parts: int) -> Register:
    """A type that NumPy lacks is held as bytes."""
    if name == "mask":
        return MASK
    return Register(as_dtype(name if name in NAMES and name != "bool" else "uint8"), parts)
