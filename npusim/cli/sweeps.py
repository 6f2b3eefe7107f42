"""The problems that one `npusim explore` stands for."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.text import refuse_grouped_digits
from npusim.cli.options import pairs

_AFTER_DTYPE = re.compile(r"(?P<dtype>:[a-z]+\d*\w*)\s*,\s*", re.I)
_OUTSIDE_BRACKETS = re.compile(r"""(?:\[.*\]|\{.*\}|"[^"]*"|'[^']*'|[^,])+""")


class Arguments(NamedTuple):
    """One problem, as `npusim run` would be given it."""

    inputs: dict[str, str]
    attrs: dict[str, str]
    soc: str
    settings: dict[str, str]

    def is_like(self, other: "Arguments") -> bool:
        """Whether they differ in nothing but the chip's figures."""
        return self._replace(settings=other.settings) == other


def texts(values: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def _repeats(flag: str, options: Iterable[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in options or ():
        ((name, value),) = pairs(flag, [text]).items()
        found.setdefault(name, []).append(value)
    return found


def listed(flag: str, options: Iterable[str] | None) -> dict[str, list[str]]:
    """`NAME=1,2` and `NAME=1 NAME=2` both list two values. Commas in brackets or quotes stay."""
    for text in options or ():
        refuse_grouped_digits(text)
    return {
        name: [part.strip() for each in values for part in _OUTSIDE_BRACKETS.findall(each) or [""]]
        for name, values in _repeats(flag, options).items()
    }


def varied_defines(options: Sequence[str] | None) -> tuple[dict[str, list[str]], list[str]]:
    """The macros that `-D` lists several values of, and the other options as they were given."""
    values = listed("-D", [each for each in options or () if "=" in each])
    varied = {name: each for name, each in values.items() if each[1:]}
    return varied, [each for each in options or () if each.partition("=")[0].strip() not in varied]


def _sources(text: str) -> list[str]:
    """A shape or a file's name may hold commas too, so only one that follows a dtype separates."""
    return _AFTER_DTYPE.sub("\\g<dtype>\0", text).strip("\0").split("\0")


def _in_step(
    inputs: Iterable[str] | None, attrs: Iterable[str] | None
) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """The first values go together, then the second ones. A single value serves throughout."""
    sources = {
        name: [source for each in values for source in _sources(each)]
        for name, values in _repeats("-i", inputs).items()
    }
    values = _repeats("-a", attrs)
    counts = [(name, len(each)) for name, each in (*sources.items(), *values.items()) if each[1:]]
    if len({count for _, count in counts}) > 1:
        given = ", ".join(f"{count} for {name}" for name, count in counts)
        raise InputError(f"a sweep takes one value for each name, or equally many, not {given}")
    for at in range(counts[0][1] if counts else 1):
        yield (
            {name: each[at % len(each)] for name, each in sources.items()},
            {name: each[at % len(each)] for name, each in values.items()},
        )


def sweep(
    inputs: Iterable[str] | None,
    attrs: Iterable[str] | None,
    socs: Iterable[str],
    settings: Iterable[str] | None,
) -> Iterator[Arguments]:
    """Every shape, on every chip, with every combination of overrides."""
    figures = listed("--set", settings)
    for (sources, values), soc in itertools.product(_in_step(inputs, attrs), socs):
        for overrides in itertools.product(*figures.values()):
            yield Arguments(sources, values, soc, dict(zip(figures, overrides, strict=True)))


def unchanged(problems: Sequence[Arguments]) -> list[Arguments]:
    """Each shape and chip of a sweep without the figures that it varies, if there are any."""
    first = problems[0].settings
    fixed = {key: v for key, v in first.items() if all(p.settings[key] == v for p in problems)}
    if fixed == first:
        return []
    return [each._replace(settings=fixed) for each in problems if each.settings == first]


def limited(problems: Iterable[Arguments]) -> list[Arguments]:
    most = limits.SWEEP_PROBLEMS
    if len(found := list(itertools.islice(problems, most.value + 1))) > most.value:
        raise InputError(f"the sweep has too many problems; {most.advice}")
    return found
