"""A C++ kernel that Python launches."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc import crashes
from npusim.ascendc.building import Sources, build_kernel
from npusim.ascendc.child import NO_SEAT, Child, Request
from npusim.ascendc.context import NO_ADDRESS
from npusim.ascendc.driver import Blocks, Driver, Record
from npusim.ascendc.entries import Entry, Keys, Wanted
from npusim.ascendc.regions import Region
from npusim.ascendc.signatures import Signature, read_signature
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.tensors import TensorSpec
from npusim.isa.views import Buffer, round_up
from npusim.program.execute import Body
from npusim.program.global_memory import GlobalTensor
from npusim.program.program import Site
from npusim.runtime.card import Card
from npusim.runtime.tensors import as_given


def compile(
    source: PathLike | Iterable[PathLike],
    kernel: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[PathLike] = (),
) -> "CompiledKernel":
    """A kernel of Ascend C sources, for `launch`. It is built when first launched on a chip.

    `kernel` names it if there are several, and gives a template's arguments: `"add<half>"`.
    In `defines`, "cores" is no macro but the default for `launch`, as in a tiling of `explore`.

    Raises InputError for a bad argument. `launch` raises it for a compile error.
    """
    if not isinstance(kernel, str | None):
        raise InputError(f"kernel must be the name of a __global__ function, not {kernel!r}")
    cores: Any = None
    if isinstance(defines, Mapping):
        cores = (defines := dict(defines)).pop("cores", None)
    return CompiledKernel(Sources.of(source, defines, include_dirs), kernel, cores)


class Pointer(NamedTuple):
    """An argument that names one of the launch's tensors, or several as a `ListTensorDesc`."""

    names: Sequence[str]
    is_list: bool = False


class CompiledKernel:
    def __init__(self, sources: Sources, entry: Wanted | None, cores: int | None = None) -> None:
        self._sources, self._entry, self._cores = sources, entry, cores
        self._builds: dict[tuple[int, Entry], tuple[Path, Signature]] = {}

    def __repr__(self) -> str:
        return f"<CompiledKernel {f'{self._entry} of ' if self._entry else ''}{self._sources}>"

    def _built(self, architecture: int, keys: Keys = ()) -> tuple[Path, Signature]:
        build = architecture, Entry(self._entry or "", keys)
        if build not in self._builds or not self._builds[build][0].exists():
            executable = build_kernel(self._sources, *build)
            self._builds[build] = executable, read_signature(executable)
        return self._builds[build]

    @contextmanager
    def _called(
        self, arguments: Sequence[Any], card: Card, named: Mapping[str, Any] | None = None
    ) -> Iterator[tuple["Call", list[Any]]]:
        """`named` are the first of the tensors, which each `Pointer` among the arguments names."""
        executable, signature = self._built(card.soc.architecture)
        if keys := signature.keys_without_struct(arguments):
            executable, signature = self._built(card.soc.architecture, keys)
        values = signature.split(arguments)
        with Child(executable, (), card.soc) as child:
            driver = Driver(child, card.soc, str(self._sources))
            call = Call(driver, signature, values, card, named or {})
            yield call, call.tensors


class Call:
    """A compiled kernel that has been sent its arguments, and can be launched once on `tensors`."""

    def __init__(
        self,
        driver: Driver,
        signature: Signature,
        values: Sequence[Any],
        card: Card,
        named: Mapping[str, Any],
    ) -> None:
        self.tensors: list[Any] = []
        self._driver, self._card = driver, card
        self._regions: dict[str, Region] = {}
        starts = {name: self._place(name, tensor) for name, tensor in named.items()}
        (gm_pointer,) = self._expect(Request.ARGUMENTS).fields
        sent = b""
        for (name, ctype), value in zip(signature.parameters, values, strict=True):
            if isinstance(value, Pointer) and value.is_list:
                listed = [
                    (as_given(named[each], each, card).shape, gm_pointer + starts[each])
                    for each in value.names
                ]
                value = _tensor_list(listed)
            if isinstance(value, Pointer):
                value = struct.pack("q", starts[value.names[0]])
            elif value is None:
                value = struct.pack("q", NO_ADDRESS)
            elif ctype.kind == "pointer":
                value = struct.pack("q", self._point_at(name, value))
            sent += value.ljust(round_up(len(value), 8), b"\0")
        driver.child.reply(NO_SEAT, len(sent) // 8, memoryview(sent).cast("q"))
        self._started = driver.started(self._expect(Request.LAUNCH))
        self.name, self.kind = self._started.name, self._started.kind
        self._one_vector = self._started.one_vector

    def _place(self, name: str, tensor: Any) -> int:
        while name in self._regions:
            name += "_"
        self.tensors.append(tensor)
        self._regions[name] = self._driver.space.add(as_given(tensor, name, self._card).nbytes)
        return self._regions[name].start

    def _point_at(self, name: str, tensor: Any) -> int:
        """An array that is given twice is one tensor, as a kernel that works in place needs."""
        if not isinstance(tensor, TensorSpec):
            for placed, region in zip(self.tensors, self._regions.values(), strict=True):
                if placed is tensor:
                    return region.start
        return self._place(name, tensor)

    def _expect(self, request: Request) -> Record:
        record = self._driver.next_request()
        if record is None:
            raise crashes.ended("the kernel's source", self._driver.child.wait(), ())
        if record.request is not request:
            raise InputError("a global object of the source uses the device; run it with exec")
        return record

    def _site(self) -> Site:
        return self._started.site

    def _tensor_names(self, count: int, params: Mapping[str, object]) -> list[str]:
        if params:
            raise InputError(
                f"kernel {self.name} is compiled, and takes no params: list all of its arguments "
                "in order, or give compile() defines"
            )
        return list(self._regions)

    def _bound(self, tensors: Mapping[Buffer, GlobalTensor], params: Mapping[str, object]) -> Body:
        placed = dict(zip(self._regions.values(), tensors.values(), strict=True))
        for region, tensor in placed.items():
            tensor.share(self._driver.space.storage(region))
        return Blocks(self._driver, self._started, placed)


def _tensor_list(tensors: Sequence[tuple[Sequence[int], int]]) -> Array:
    """From each one's shape and pointer, as include/npusim/api/lists.h reads it."""
    shapes = [
        word for at, (shape, _) in enumerate(tensors) for word in (at << 32 | len(shape), *shape)
    ]
    return np.array([8 * (1 + len(shapes)), *shapes, *(at for _, at in tensors)], np.uint64)
