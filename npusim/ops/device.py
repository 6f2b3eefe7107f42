"""A device that outlives a launch."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import as_dtype
from npusim.base.tensors import TensorSpec, as_tensor
from npusim.ops.launching import launch_on, put_warm
from npusim.ops.problems import Inputs, inputs_by_name, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.ops.running import run_on, with_cache
from npusim.ops.simulation import Launch, Run
from npusim.runtime.caching import WARM, Cache, check_mode, modes_by_name
from npusim.runtime.card import Card
from npusim.runtime.checking import Checks, Traps
from npusim.runtime.executing import Compiled, Launchable
from npusim.runtime.tensors import DeviceTensor, as_given, content_of
from npusim.soc import Soc, SocLike, load_soc
from npusim.trace import Trace


class Device:
    """Main memory, L2 and a clock that last across launches.

    `run` and `launch` take the arguments of `npusim.run` and `npusim.launch`, and their outputs
    stay on the device. An array or a TensorSpec is put there anew each time that it is passed. A
    tensor on the device is in L2 as far as earlier launches left it there, unless `cache` says
    otherwise. A launch that raises leaves the device as it was.
    """

    def __init__(self, soc: SocLike) -> None:
        self._card = Card(load_soc(soc))

    def __repr__(self) -> str:
        return f"<Device {self.soc.name} at cycle {self.cycles}>"

    @property
    def soc(self) -> Soc:
        return self._card.soc

    @property
    def cycles(self) -> int:
        """Of all launches so far."""
        return self._card.cycles

    @property
    def time_us(self) -> float:
        return self.cycles / self.soc.clock_mhz

    @property
    def trace(self) -> Trace:
        """All launches so far, one after another."""
        return self._card.trace

    def put(self, tensor: Any, cache: str = "cold") -> DeviceTensor:
        """Copies an array to the device, or takes the room for a TensorSpec. It takes no time.

        Raises InputError for a bad argument, or if main memory is full.
        """
        check_mode(cache)
        card, given = self._card, tensor._content if isinstance(tensor, DeviceTensor) else tensor
        content = as_tensor(given, "the tensor")
        card.require_room([content.nbytes])
        if not isinstance(content, TensorSpec):
            limits.check_value_bytes(content.nbytes)
            content = np.array(content, as_dtype(content.dtype), order="C")
        address = card.allocate(content.nbytes)
        if cache == WARM:
            card.warm(address, content.nbytes)
        return DeviceTensor(card.keep(address, content))

    def run(
        self,
        op: OpLike,
        inputs: Inputs,
        attrs: Mapping[str, Any] | None = None,
        *,
        tiling: Mapping[str, Any] | None = None,
        cache: Cache | None = None,
        check: str = "error",
        auto_sync: bool = True,
        trap: Traps = None,
        unregistered: bool = False,
        format: str | None = None,
        estimate: bool = False,
    ) -> Run:
        """Runs an operator. The result's time and trace are those of this launch alone."""
        card, (operator, inputs) = self._card, find_operator(op)._taking(inputs)
        named = inputs_by_name(operator, inputs)
        given = {name: as_given(value, name, card) for name, value in named.items()}
        contents = {name: content_of(each) for name, each in given.items()}
        job = make_job(operator, contents, attrs, self.soc, unregistered, format)
        modes = modes_by_name({} if cache is None else cache, given, operator.name)
        job = with_cache(operator, job, put_warm(card, given) | modes)
        kept = {name: each for name, each in given.items() if isinstance(each, DeviceTensor)}
        checks = Checks(check, auto_sync, trap, estimate)
        return run_on(card, operator, job, kept, tiling, checks)

    def launch(
        self,
        kernel: Launchable | Compiled,
        tensors: Sequence[Any],
        *,
        cores: int | None = None,
        params: Mapping[str, Any] | None = None,
        cache: Cache | None = None,
        check: str = "error",
        auto_sync: bool = True,
        trap: Traps = None,
        claim_reserve: bool = False,
        estimate: bool = False,
    ) -> Run:
        """Runs a kernel. What it writes is changed in place, on the device or on the host."""
        plan = Launch(cast(Launchable, kernel), cores, params or {}, claim_reserve=claim_reserve)
        checks = Checks(check, auto_sync, trap, estimate)
        return launch_on(self._card, plan, tensors, {} if cache is None else cache, checks)
