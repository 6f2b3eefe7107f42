"""JSON that any parser accepts."""

import json
import math
from typing import Any

import msgspec
import numpy as np


def _simple(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def json_text(value: object) -> str:
    """Strict JSON, in which an infinite number is a string."""

    def finite(each: Any) -> Any:
        if isinstance(each, dict):
            return {key: finite(inner) for key, inner in each.items()}
        if isinstance(each, list | tuple):
            return list(map(finite, each))
        return str(each) if isinstance(each, float) and not math.isfinite(each) else each

    return json.dumps(finite(msgspec.to_builtins(value, enc_hook=_simple)), indent=2)
