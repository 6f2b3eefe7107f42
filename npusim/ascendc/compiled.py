"""A C++ kernel that Python launches."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npusim.ascendc import crashes
from npusim.ascendc.building import Sources, build_kernel
from npusim.ascendc.child import NO_SEAT, Child, Request
from npusim.ascendc.context import NO_ADDRESS
from npusim.ascendc.driver import Blocks, Driver, Record
from npusim.ascendc.regions import Region
from npusim.ascendc.signatures import Signature, read_signature
from npusim.base.errors import InputError
from npusim.base.files import PathLike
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

    Raises InputError for a bad argument. `launch` raises it for a compile error.
    """
    if not isinstance(kernel, str | None):
        raise InputError(f"kernel must be the name of a __global__ function, not {kernel!r}")
    return CompiledKernel(Sources.of(source, defines, include_dirs), kernel)


class CompiledKernel:
    def __init__(self, sources: Sources, entry: str | None) -> None:
        self._sources, self._entry = sources, entry
        self._builds: dict[int, tuple[Path, Signature]] = {}

    def __repr__(self) -> str:
        return f"<CompiledKernel {self._entry + ' of ' if self._entry else ''}{self._sources}>"

    def _built(self, architecture: int) -> tuple[Path, Signature]:
        if architecture not in self._builds or not self._builds[architecture][0].exists():
            executable = build_kernel(self._sources, architecture, self._entry)
            self._builds[architecture] = executable, read_signature(executable)
        return self._builds[architecture]

    @contextmanager
    def _called(self, arguments: Sequence[Any], card: Card) -> Iterator[tuple["Call", list[Any]]]:
        executable, signature = self._built(card.soc.architecture)
        values = signature.split(arguments)
        with Child(executable, (), card.soc) as child:
            call = Call(Driver(child, card.soc, str(self._sources)), signature, values, card)
            yield call, call.tensors


class Call:
    """A compiled kernel that has been sent its arguments, and can be launched once on `tensors`."""

    def __init__(
        self, driver: Driver, signature: Signature, values: Sequence[Any], card: Card
    ) -> None:
        self.tensors: list[Any] = []
        self._driver = driver
        self._regions: dict[str, Region] = {}
        sent = b""
        for (name, ctype), value in zip(signature.parameters, values, strict=True):
            if value is None:
                value = struct.pack("q", NO_ADDRESS)
            elif ctype.kind == "pointer":
                self.tensors.append(value)
                self._regions[name] = driver.space.add(as_given(value, name, card).nbytes)
                value = struct.pack("q", self._regions[name].start)
            sent += value.ljust(round_up(len(value), 8), b"\0")
        self._expect(Request.ARGUMENTS)
        driver.child.reply(NO_SEAT, len(sent) // 8, memoryview(sent).cast("q"))
        self._started = driver.started(self._expect(Request.LAUNCH))
        self.name, self.kind = self._started.name, self._started.kind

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
