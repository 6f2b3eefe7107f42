"""Register functions. runtime/steps.cpp sends each distinct one once, and then only its scalars."""

from functools import cache, partial
from itertools import chain

import numpy as np

from npusim.ascendc.decoding.chips import require_registers
from npusim.ascendc.decoding.core import WORD, Calls, Core, Fields
from npusim.ascendc.decoding.places import ANYWHERE_IN_UB
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import NAMES, as_dtype
from npusim.base.findings import Location
from npusim.isa.machine import Operand, Switch
from npusim.isa.registers.function import RegisterFunction
from npusim.isa.registers.planning import Setting
from npusim.isa.registers.running import Stretch
from npusim.isa.registers.steps import MASK, Form, Register, Step
from npusim.isa.views import Buffer
from npusim.program.unknown import UNKNOWN
from npusim.soc import Memory

CALLS = Calls()
_STEP_WORDS = 11
_BYTE = as_dtype("uint8")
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
    function, numbers = core.plans[key]
    for finding in function.faults:
        core.stream.report(finding)
    for finding in function.warnings:
        core.stream.warn(finding)
    stretches: tuple[Stretch, ...] = ()
    if function.is_steered:
        ub = core.places.whole(Memory.UB)
        stretches = function.stretches(core.in_ub(Operand(ub, 0, _BYTE), ub.nbytes), scalars)
    if stretches not in numbers:
        numbers[stretches] = core.add(function.instruction(stretches))
    number, doubts = numbers[stretches]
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
    opcode, results, sources, words = core.context.texts[text].split(";")
    kinds = [
        tuple(_register(opcode, x) for x in part.split(",") if x) for part in (results, sources)
    ]
    options = [word for word in words.split() if not word.endswith("=0")]
    if "hybrid" in options:
        raise lacked("the rounding mode CAST_HYBRID")
    dtype = next((each.dtype for each in kinds[0] if each != MASK), None)
    if dtype and opcode != "cast":
        options += core.saturation.switches(dtype)
    elif dtype and "global" in options and dtype != np.float32:
        options += [Switch.SATURATE] * core.saturation.in_casts_to(dtype)
    return Form(opcode, kinds[0], kinds[1], tuple(options))


def _register(opcode: str, description: str) -> Register:
    """A type that NumPy lacks is only moved, as bytes."""
    name, _, parts = description.rpartition("*")
    if name == "mask":
        return MASK
    if name not in NAMES and opcode == "cast":
        raise lacked(f"a register function's casts of {name}")
    return Register(as_dtype(name if name in NAMES and name != "bool" else "uint8"), int(parts))
