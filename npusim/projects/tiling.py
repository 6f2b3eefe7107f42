"""What a project's tiling function decides, what a user changes in it, and the launch of that."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from npusim.ascendc.compiled import CompiledKernel, Pointer
from npusim.ascendc.signatures import CType
from npusim.base.errors import InputError, suggest
from npusim.base.tensors import TensorSpec, Workspace
from npusim.base.text import parse_value
from npusim.isa.views import ceil_div
from npusim.projects.binding import names_in
from npusim.projects.fields import Fields
from npusim.projects.inferring import Call
from npusim.projects.variants import registered_struct
from npusim.runtime.card import Card
from npusim.runtime.executing import Launchable
from npusim.runtime.tensors import Given, content_of
from npusim.soc import Memory, Soc

UB_BYTES, CORES = PLATFORM = "platform.ub_bytes", "platform.cores"
BLOCKS, KEY, WORKSPACE = LAUNCH = "blocks", "tiling_key", "workspace_bytes"
DEFINE, UNSET = "define.", "unset"
SYSTEM_WORKSPACE_BYTES = 16 << 20  # What GetLibApiWorkSpaceSize gives.


def platform_of(soc: Soc) -> dict[str, int]:
    return {UB_BYTES: soc.memories[Memory.UB].reported_bytes, CORES: soc.cores.vector}


def is_told(name: str) -> bool:
    """Whether a parameter goes into the tiling function, and does not change what comes out."""
    return name in PLATFORM or name.startswith(DEFINE)


def whole_number(name: str, given: Any) -> int:
    value = parse_value(given) if isinstance(given, str) else given
    least, most = (0, 2**64 - 2) if name in (KEY, WORKSPACE) else (1, 2**32 - 1)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | np.integer)
        or not least <= value <= most
    ):
        raise InputError(
            f"tiling {name} must be a whole number from {least} to {most:,}, not {given!r}"
        )
    return int(value)


def _seen_as(soc: Soc, told: Mapping[str, Any]) -> Soc:
    figures, change = platform_of(soc) | dict(told), msgspec.structs.replace
    cube = ceil_div(soc.cores.cube * figures[CORES], soc.cores.vector)
    ub = change(soc.memories[Memory.UB], bytes=figures[UB_BYTES], withheld_bytes=0)
    cores = change(soc.cores, vector=figures[CORES], cube=cube)
    return change(soc, cores=cores, memories={**soc.memories, Memory.UB: ub})


class Tiling:
    """The tiling function's result for a call, and then the user's changes to it."""

    def __init__(self, call: Call, chosen: Mapping[str, Any]) -> None:
        own = platform_of(call.soc)
        self._told = {
            name: value
            for name, value in chosen.items()
            if is_told(name) and value != own.get(name, UNSET)
        }
        defines = {n.removeprefix(DEFINE): v for n, v in self._told.items() if n not in PLATFORM}
        self._call = call = replace(call, project=call.project.with_defines(defines))
        self._tiled = call.project.host(call.soc).tiling(
            call.node(), _seen_as(call.soc, self._told)
        )
        decided = self._tiled.blocks, self._tiled.key, self._tiled.workspace_bytes
        self._launch = dict(zip(LAUNCH, decided, strict=True))
        self._launch |= {name: chosen[name] for name in LAUNCH if name in chosen}
        self._changes = {n: v for n, v in chosen.items() if not is_told(n) and n not in LAUNCH}

    @property
    def blocks(self) -> int:
        if not self._launch[BLOCKS]:
            name = self._call.project.definition.name
            raise InputError(f"the tiling function of {name} sets no blocks; call SetBlockDim")
        return self._launch[BLOCKS]

    @cached_property
    def _kernel(self) -> CompiledKernel:
        call = self._call
        groups = zip((*call.inputs, *call.outputs), call.types(), strict=True)
        types = {group.declared.name: typed for group, typed in groups}
        return call.project.kernel(call.soc, types, self._launch[KEY], self._tiled.structs)

    def _struct(self) -> CType | None:
        """If the host code only copies bytes, the kernel says what they are."""
        tiled, name = self._tiled, self._call.project.definition.name
        struct = tiled.struct or registered_struct(tiled.structs, name, tiled.key)
        if struct and struct.is_record:
            return struct
        _, signature = self._kernel._built(self._call.soc.architecture)
        return signature.parameters[-1][1].element if signature.parameters else None

    @cached_property
    def _fields(self) -> Fields:
        fields = Fields(self._struct(), bytes.fromhex(self._tiled.data), LAUNCH)
        fields.update(self._changes)
        return fields

    def __getitem__(self, name: str) -> Any:
        if name in LAUNCH:
            return self._launch[name]
        if name not in self._fields:
            hint = suggest(name, [*self._fields, *LAUNCH, *PLATFORM])
            op = self._call.project.definition.name
            raise InputError(f"{op} has no tiling parameter {name!r} here; {hint}")
        return self._fields[name]

    def convert(self, name: str, given: Any) -> Any:
        """The value as its field holds it. Raises InputError if it does not fit."""
        if name in LAUNCH:
            return whole_number(name, given)
        self._fields.update({name: given})
        return self._fields[name]

    def as_dict(self) -> dict[str, Any]:
        return {**self._told, **self._launch, **{name: self._fields[name] for name in self._fields}}

    @contextmanager
    def _called(
        self, tensors: Sequence[Given], card: Card
    ) -> Iterator[tuple[Launchable, list[Any]]]:
        """The kernel takes the inputs, the outputs, the user's workspace and the tiling data."""
        call = self._call
        groups = (*call.inputs, *call.outputs)
        named: dict[str, Any] = dict(zip(names_in(groups), tensors, strict=True))
        pointers: dict[str, Pointer | None] = {}
        for (declared, names), typed in zip(groups, call.types(), strict=True):
            before = pointers.get(declared.name)
            for at, name in enumerate(names):
                if isinstance(named[name], Workspace) and before:  # It is an input too.
                    named[name] = content_of(named[before.names[at]])
                elif isinstance(named[name], Workspace) and typed.initial is not None:
                    named[name] = np.full(named[name].shape, typed.initial, named[name].dtype)
            pointers[declared.name] = Pointer(names, declared.is_list) if names else None
        arguments: list[Any] = [pointers[group.declared.name] for group in groups]
        scratch = Workspace if all(type(each) is not TensorSpec for each in tensors) else TensorSpec
        arguments += [scratch(self._user_bytes(), np.uint8), bytes(self._fields.data)]
        with self._kernel._called(arguments, card, named) as called:
            yield called

    def _user_bytes(self) -> int:
        total = self._launch[WORKSPACE]
        return total - SYSTEM_WORKSPACE_BYTES * (total >= SYSTEM_WORKSPACE_BYTES)
