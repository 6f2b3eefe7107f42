"""Element types: NumPy's own, plus bfloat16 and float8 from ml_dtypes."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, suggest

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

EXTENDED = ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
NAMES = ("bool", *INTEGERS, "float16", "float32", "float64", *EXTENDED)

_SPELLINGS = {
    "half": "float16",
    "fp16": "float16",
    "f16": "float16",
    "bf16": "bfloat16",
    # As in Ascend C and PyTorch, not as in NumPy.
    "float": "float32",
    "fp32": "float32",
    "f32": "float32",
    "double": "float64",
    "fp64": "float64",
    "fp8_e4m3fn": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "float8_143": "float8_e4m3fnuz",
    "float8_152": "float8_e5m2fnuz",
}


def dtype_name(spelling: str) -> str:
    """NumPy's name for a dtype as people spell it."""
    name = spelling.strip().lower().removeprefix("torch.").removeprefix("dt_").removesuffix("_t")
    name = _SPELLINGS.get(name, name)
    if name not in NAMES:
        raise InputError(f"dtype {spelling!r} is not supported; {suggest(spelling, NAMES)}")
    return name


@cache
def _by_name(spelling: str) -> DType:
    name = dtype_name(spelling)
    if name in EXTENDED:
        import ml_dtypes  # Slow to import, and most runs do without it.

        extended: DType = np.dtype(getattr(ml_dtypes, name))
        return extended
    return np.dtype(name)


def as_dtype(dtype: object) -> DType:
    """The dtype, in native byte order, that a name, a NumPy type or a torch dtype stands for."""
    if isinstance(dtype, np.dtype):
        return _by_name(name_of(dtype))
    if isinstance(dtype, type):
        return _by_name(np.dtype(dtype).name)
    return _by_name(str(dtype))


@cache
def name_of(dtype: DType) -> str:
    """`dtype.name`, which NumPy works out anew each time."""
    return dtype.name


@cache
def is_float(dtype: DType) -> bool:
    return "float" in name_of(dtype)


@cache
def bits_of(dtype: DType) -> DType:
    """The unsigned type of the same width."""
    return np.dtype(f"u{dtype.itemsize}")


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value, which `numpy.iinfo` works out anew each time."""
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@cache
def float_info(dtype: DType) -> Any:
    """`numpy.finfo`, for the extended types too."""
    if name_of(dtype) in EXTENDED:
        import ml_dtypes

        return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]
    return np.finfo(dtype)
