"""Small pieces of text that messages and reports share."""

import re
from collections.abc import Iterable, Mapping

from npusim.base.errors import InputError

_GROUPED = re.compile(r"(?<![\d.])(0|[1-9]\d{0,2})(,\d{3})*?,0\d\d(,\d{3})*(?![\d.])")


def refuse_grouped_digits(text: str) -> None:
    """Where commas separate numbers, `1,024` would be read as 1 and 24, which nobody means."""
    if grouped := _GROUPED.search(text):
        raise InputError(
            f"{grouped[0]!r} looks like one number, but commas separate numbers here; "
            "write thousands with no comma, and decimals with a point"
        )


def parse_value(text: str) -> bool | int | float | str:
    """A truth value or a number, if the text is one."""
    text = text.strip()
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def byte_size(nbytes: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= scale:
            return f"{nbytes / scale:.4g} {unit}"
    return f"{nbytes:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number_ranges(numbers: Iterable[int]) -> str:
    """`0-3, 7` for 0, 1, 2, 3 and 7."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] + 1 == number:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def setting_text(value: object) -> str:
    """As it is written on the command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def settings_text(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in values.items())
