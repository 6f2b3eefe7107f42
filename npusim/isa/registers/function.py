"""A whole register function, as one instruction of the vector pipe."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding
from npusim.isa.instruction import Effect, Instruction, StepWatcher
from npusim.isa.registers.overtaking import races
from npusim.isa.registers.planning import Plan, Setting
from npusim.isa.registers.pricing import works_of
from npusim.isa.registers.running import Run, Stretch
from npusim.isa.registers.steps import Step
from npusim.isa.registers.timing import Engine, body_cycles
from npusim.isa.views import Buffer, View, layout_of
from npusim.soc import Memory, Pipe

NAME = "register_function"
_BYTE = np.dtype(np.uint8)


class RegisterFunction:
    """The steps that one call executed. Calls that differ only in their scalars share it."""

    def __init__(self, setting: Setting, steps: Sequence[Step]) -> None:
        assert setting.soc.vector.registers
        self._plan, self._steps = Plan(setting, steps), len(steps)
        self._registers = setting.soc.vector.registers
        self._cycles = body_cycles(Engine.of(self._registers), list(works_of(setting.soc, steps)))
        self.is_steered = self._plan.is_steered
        self._ub_bytes = setting.soc.memories[Memory.UB].bytes

    def rehearse(self, ub: Array, scalars: Array) -> Run:
        """Where its indices and computed masks lead on these data. UB is left as it is."""
        with np.errstate(all="ignore"):
            return Run(self._plan, scalars, ub.copy(), rehearsal=True)

    def races(self, rehearsal: Run | None) -> tuple[list[Finding], list[Finding]]:
        """The faults and the warnings, of its loads against its own stores."""
        return races(self._plan, rehearsal.steered() if rehearsal else {})

    def instruction(self, stretches: Sequence[Stretch]) -> Instruction:
        """It takes one scalar, an array as for `Run`, and returns the count of bytes appended."""
        soc, startup_cycles = self._plan.setting.soc, self._registers.startup_cycles
        per_cycle, effect = self._steps / max(1, self._cycles), self._effect(stretches)
        return Instruction(
            NAME,
            Pipe.V,
            detail=f"{self._steps:,} instructions, {per_cycle:.2f} per cycle",
            issue_cycles=soc.scalar.issue_cycles,
            cycles=startup_cycles + self._cycles,
            startup_cycles=startup_cycles,
            repeats=self._steps,
            effect=effect,
            look_inside=partial(self._look_inside, effect),
            has_fixed_routes=self._plan.has_fixed_routes,
        )

    def _look_inside(
        self, effect: Effect, values: Sequence[Array], shadows: Sequence[Any], watcher: StepWatcher
    ) -> None:
        shadow = self._image(effect, shadows) if all(x is not None for x in shadows) else None
        scalars = values[len(effect.operands)]
        Run(self._plan, scalars, self._image(effect, values), shadow, watcher=watcher)

    def _image(self, effect: Effect, arrays: Sequence[Array]) -> Array:
        """As much of UB as it reads, at the true addresses."""
        ub = np.empty(self._ub_bytes, _BYTE)
        for view, array in zip(effect.sources, arrays[len(effect.results) :], strict=False):
            _within(ub, view)[...] = array
        return ub

    def _effect(self, stretches: Sequence[Stretch]) -> Effect:
        plan = self._plan
        read, written = ({key: x.copy() for key, x in y.items()} for y in (plan.read, plan.written))
        for stores, address, first, stop in stretches:
            # A steered store keeps the bytes that it passes over, so it depends on them too.
            for marks in (read, written)[: 1 + stores]:
                blank = np.zeros(self._ub_bytes, np.bool_)
                marks.setdefault(plan.setting.buffer_at(address), blank)[first:stop] = True
        results, sources = tuple(_views(written)), tuple(_views(read))
        views, image = results + sources, partial(self._image, Effect(results, sources))

        def keep(ub: Array, arrays: Sequence[Array]) -> None:
            for view, array in zip(results, arrays, strict=False):
                array[...] = _within(ub, view)

        def compute(*arguments: Array) -> int:
            run = Run(plan, arguments[len(views)], ub := image(arguments))
            keep(ub, arguments)
            return run.appended_bytes

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            Run(plan, values[len(views)], image(values), shadow := image(shadows))
            keep(shadow, shadows)

        return Effect(results, sources, compute, spread, plan.reads_unwritten, True)


def _within(ub: Array, view: View) -> Array:
    return np.ndarray(view.shape, _BYTE, ub, view.address, view.strides)


def _views(marks: Mapping[Buffer, Array]) -> Iterator[View]:
    """Marked bytes, as few strided views as the runs of one length and pitch allow."""
    for buffer, marked in marks.items():
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
        runs = zip(edges[::2], edges[1::2], strict=True)
        for nbytes, alike in groupby(runs, key=lambda run: run[1] - run[0]):
            starts = [start for start, _ in alike]
            while starts:
                pitch = starts[1] - starts[0] if len(starts) > 1 else nbytes
                count = next(
                    (at for at, start in enumerate(starts) if start != starts[0] + at * pitch),
                    len(starts),
                )
                yield View(buffer, starts[0], layout_of((count, nbytes), (pitch, 1), _BYTE))
                starts = starts[count:]
