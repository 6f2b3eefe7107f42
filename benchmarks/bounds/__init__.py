"""How far each main operator is from the least time that its bytes and operations need.

Each module here has `cases(soc)`, which yields a `Case` for each problem on that chip.
"""

from typing import Any, NamedTuple


class Case(NamedTuple):
    op: str
    label: str
    inputs: list[Any]
    attrs: dict[str, Any]
    bound_cycles: float
    allowed_ratio: float
