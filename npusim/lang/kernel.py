"""The `@kernel` decorator."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, overload

from npusim.base.errors import InputError, suggest
from npusim.isa.views import Buffer, dense
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.program.execute import Body
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Site
from npusim.program.stream import Stream
from npusim.soc import CoreKind

Function = Callable[..., object]


@dataclass(frozen=True)
class Kernel:
    """A function that every core runs, with the core and the launch's tensors as arguments."""

    function: Function
    kind: CoreKind

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "kernel")

    def __call__(self, *arguments: Any, **params: Any) -> object:
        """One kernel may call another, passing its own core."""
        return self.function(*arguments, **params)

    def _bound(self, tensors: Mapping[Buffer, GlobalTensor], params: Mapping[str, object]) -> Body:
        views = [
            Tensor(buffer, buffer.address, dense(tensor.spec.shape, tensor.spec.dtype))
            for buffer, tensor in tensors.items()
        ]

        def body(stream: Stream, meetings: Meetings, count: int) -> None:
            core = Core(stream, count, meetings)
            self.function(core, *views, **params)
            core._finish()

        return body

    @property
    def _one_vector(self) -> bool:
        return False

    def _site(self) -> Site | None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return Site(code.co_filename, code.co_firstlineno) if code else None

    def _tensor_names(self, count: int, params: Mapping[str, object]) -> list[str]:
        """The function's names for its tensors. Raises InputError if the arguments do not fit."""
        signature = inspect.signature(self.function)
        known = list(signature.parameters.values())[1:]
        if all(each.kind is not each.VAR_KEYWORD for each in known):
            for name in params.keys() - {each.name for each in known}:
                hint = suggest(name, [each.name for each in known[count:]])
                raise InputError(f"kernel {self.name} has no parameter {name!r}; {hint}")
        try:
            bound = signature.bind(None, *range(count), **params)
        except TypeError as error:
            message = f"{count} tensors and these params do not fit {self.name}{signature}"
            raise InputError(f"{message}: {error}") from None
        names = []
        for name, value in bound.arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                names += [f"{name}[{at}]" for at in range(len(value))]
            else:
                names.append(name)
        return names[1 : count + 1]


@overload
def kernel(function: Function, /) -> Kernel: ...
@overload
def kernel(*, kind: str = "vector") -> Callable[[Function], Kernel]: ...
def kernel(
    function: Function | None = None, /, *, kind: str = "vector"
) -> Kernel | Callable[[Function], Kernel]:
    """Marks a function as a kernel for the `vector` cores, the `cube` cores or a `mix` of both."""
    if kind not in list(CoreKind):
        raise InputError(f"there is no kernel kind {kind!r}; {suggest(kind, CoreKind)}")

    def decorate(function: Function) -> Kernel:
        if not callable(function) or inspect.isgeneratorfunction(function):
            raise InputError(f"a kernel is a plain function, with no yield; got {function!r}")
        return Kernel(function, CoreKind(kind))

    return decorate if function is None else decorate(function)
