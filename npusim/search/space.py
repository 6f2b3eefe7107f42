"""Lists a problem's tilings, and rules out those that cannot fit."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.base import limits
from npusim.base.errors import InputError, KernelError, suggest
from npusim.base.findings import EVENT_IDS
from npusim.base.text import setting_text
from npusim.ops.definition import Operator
from npusim.ops.job import Chooser, Job
from npusim.ops.problems import check_unused_tiling
from npusim.ops.running import plan_job
from npusim.ops.simulation import rehearse_launch
from npusim.program.recorder import Recorder
from npusim.search.records import Setting, Tiling, is_setting, key_of
from npusim.soc import Memory

_NUMBER = re.compile(r"\b\d+(,\d{3})*\b")


@dataclass(frozen=True)
class Space:
    """The legal tilings, the one nearest to the default first, and the buffer bytes of each."""

    tilings: list[Tiling]
    buffer_bytes: list[int]
    ruled_out: dict[str, int]
    default: Tiling | None


class _Branch(Chooser):
    """One way through an operator's `tiling`: the options that `picks` number, then defaults.

    A parameter that is `listed` with no values keeps its own options.
    """

    def __init__(self, picks: Sequence[int], listed: Mapping[str, Sequence[object]]) -> None:
        self._values: dict[str, object] = {}
        super().__init__(self._values)
        self._picks, self._listed, self._named = picks, listed, listed
        self.widths: list[int] = []
        self.error: Exception | None = None

    def _pick(self, name: str, options: tuple[Any, ...], convert: Callable[[Any], Any]) -> Any:
        if name not in self._values:
            values: Sequence[object] = options
            if self._listed.get(name):
                usual = setting_text(options[0])
                values = sorted(self._listed[name], key=lambda each: str(each).lower() != usual)
            depth = len(self.widths)
            self._values[name] = values[self._picks[depth] if depth < len(self._picks) else 0]
            self.widths.append(len(values))
        return super()._pick(name, options, convert)


def _branches(op: Operator, job: Job, listed: Mapping[str, Sequence[object]]) -> Iterator[_Branch]:
    """Depth first, as an odometer counts."""
    picks: list[int] = []
    for _ in range(limits.TILINGS.value):
        branch = _Branch(picks, listed)
        try:
            op._definition.tiling(job, branch)
        except Exception as error:
            branch.error = error.with_traceback(None)
        yield branch
        picks = picks + [0] * (len(branch.widths) - len(picks))
        while picks and picks[-1] + 1 >= branch.widths[len(picks) - 1]:
            picks.pop()
        if not picks:
            return
        picks[-1] += 1
    raise _too_many(op.name)


def _too_many(name: str) -> InputError:
    advice = limits.TILINGS.advice
    return InputError(f"{name} has too many tilings here ({advice}); pin some parameters")


def _as_lists(tiling: Mapping[str, Any] | None) -> dict[str, list[object]]:
    if not isinstance(tiling or {}, Mapping):
        raise InputError(f"tiling must be a mapping by name, not a {type(tiling).__name__}")
    listed = {
        name: list(value) if np.iterable(value) and not isinstance(value, str) else [value]
        for name, value in (tiling or {}).items()
    }
    for name, values in listed.items():
        if not values:
            raise InputError(f"tiling {name} lists no values")
    return listed


def _check_listed(op: Operator, names: Iterable[str], branches: Sequence[_Branch]) -> None:
    """A name or a value that no branch takes is a slip, not a tiling to rule out."""
    for name in names:
        asking = [each for each in branches if name in each._values]
        if not asking and not all(each.error for each in branches):
            known = dict.fromkeys(other for each in branches for other in each._values)
            raise InputError(
                f"{op.name} has no tiling parameter {name!r} here; {suggest(name, known)}"
            )
        taken = {repr(each._values[name]) for each in asking if name in each._chosen}
        for each in asking:
            if each.error and repr(each._values[name]) not in taken:
                raise each.error


def fitting_bytes(rehearse: Callable[[], Recorder]) -> int:
    """Raises InputError if a tiling cannot fit. Other faults are left for its trial to report."""
    try:
        recorder = rehearse()
    except InputError:
        raise
    except Exception as error:
        if reason := shortage(error):
            raise InputError(reason) from None
        return 0
    return sum(each.nbytes for each in recorder.buffers if each.memory is not Memory.GM)


def _buffer_bytes(op: Operator, job: Job, tiling: Tiling) -> int:
    return fitting_bytes(lambda: rehearse_launch(*plan_job(op, job, tiling), job.soc))


def shortage(error: Exception) -> str | None:
    """What a core has too little of, if that is what went wrong."""
    exhausted = error.findings[0].exhausted if isinstance(error, KernelError) else None
    if exhausted == EVENT_IDS:
        return "has more queue slots than the chip has flags"
    return exhausted and f"does not fit in {exhausted}"


def grouped(reasons: Iterable[str]) -> dict[str, int]:
    """Reasons that differ only in their numbers count as one, with N for each number."""
    groups: dict[str, list[str]] = {}
    for reason in reasons:
        groups.setdefault(_NUMBER.sub("N", reason), []).append(reason)
    counts = {each[0] if len({*each}) == 1 else form: len(each) for form, each in groups.items()}
    return dict(Counter(counts).most_common())


def _tiling_of(branch: _Branch) -> Tiling:
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in branch._chosen.items()
    }


def list_space(op: Operator, job: Job, tiling: Mapping[str, Any] | None = None) -> Space:
    """`tiling` gives a value, or several, in place of a parameter's own options."""
    listed = _as_lists(tiling)
    if not any(spec.size for spec in job.outputs):  # Nothing is launched, so nothing is tiled.
        check_unused_tiling(op, job, {name: values[0] for name, values in listed.items()})
        return Space([{}], [0], {}, {})
    branches = list(_branches(op, job, listed))
    _check_listed(op, listed, branches)
    tilings, sizes, reasons = [], [], []
    for branch in {key_of(each._chosen): each for each in branches}.values():
        try:
            if isinstance(branch.error, InputError):
                raise branch.error
            if not branch.error and (absent := sorted(listed.keys() - branch._chosen.keys())):
                raise InputError(f"has no parameter {absent[0]}")
            sizes.append(0 if branch.error else _buffer_bytes(op, job, branch._chosen))
            tilings.append(_tiling_of(branch))
        except InputError as error:
            reasons.append(str(error))
    default = next(_branches(op, job, dict.fromkeys(listed, ())))
    return Space(tilings, sizes, grouped(reasons), None if default.error else _tiling_of(default))


def settings_of(listed: Mapping[str, Any] | None) -> dict[str, list[Setting]]:
    """The values of each parameter of a kernel or a program, which no `tiling` method converts."""
    found: dict[str, list[Setting]] = {}
    for name, given in _as_lists(listed).items():
        values: list[Any] = [v.item() if isinstance(v, np.generic) else v for v in given]
        for value in itertools.filterfalse(is_setting, values):
            raise InputError(
                f"{name} cannot be {value!r}; list numbers, truth values, strings, "
                "or tuples of whole numbers"
            )
        found[name] = list(dict.fromkeys(values))
    return found


def grid(
    name: str,
    values: Mapping[str, Sequence[Setting]],
    default: Tiling,
    buffer_bytes: Callable[[Tiling], int] = lambda _: 0,
) -> Space:
    """Every combination, laid over the default. `buffer_bytes` raises InputError for a misfit."""
    if math.prod(map(len, values.values())) > limits.TILINGS.value:
        raise _too_many(name)
    axes = [sorted(each, key=lambda v: v != default.get(key)) for key, each in values.items()]
    tilings, sizes, reasons = [], [], []
    for combination in itertools.product(*axes):
        tiling = default | dict(zip(values, combination, strict=True))
        try:
            sizes.append(buffer_bytes(tiling))
            tilings.append(tiling)
        except InputError as error:
            reasons.append(str(error))
    return Space(tilings, sizes, grouped(reasons), default)
