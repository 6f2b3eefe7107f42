"""IsClose."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Core, InputError, Job, Tensor, TensorSpec

from ..elementwise import Elementwise


@npusim.operator
class IsClose(Elementwise):
    """Whether |x1 - x2| <= atol + rtol * |x2| in float32, with broadcasting."""

    inputs = ("x1", "x2")
    dtypes = {
        "ascend950": [f"{name} -> bool" for name in ("bfloat16", "float16", "float32", "int32")]
    }
    example = {"x1": "256x1024:float16", "x2": "256x1024:float16"}
    registration = {
        "framework": "CANN, Ascend C",
        "required": ["x1", "x2", "y"],
        "unknown_shape_format": "ND",
        "dynamic_compile_static": True,
        "dynamic_format": False,
        "dynamic_rank_support": True,
        "dynamic_shape_support": True,
        "need_check_support": False,
        "precision_reduce": True,
        "op_file": "is_close_apt",
    }
    scratch = ("float32", "float32", "mask", "mask")

    class Attrs:
        rtol: float = 1e-5
        atol: float = 1e-8
        equal_nan: bool = False

    def output_dtype(self, job: Job) -> object:
        return "bool"

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        for name in ("rtol", "atol"):
            if job.attrs[name] < 0:
                raise InputError(f"{name} must be 0 or more, not {job.attrs[name]}")
        return super().infer(job)

    def compute(
        self,
        core: Core,
        close: Tensor,
        a: Tensor,
        b: Tensor,
        distance: Tensor,
        allowed: Tensor,
        test: Tensor,
        other_test: Tensor,
        rtol: float,
        atol: float,
        equal_nan: bool,
    ) -> None:
        core.sub(distance, a, b)
        core.abs(distance, distance)
        core.abs(allowed, b)
        core.compare_scalar(test, allowed, math.inf, "LT")
        core.muls(allowed, allowed, rtol)
        core.adds(allowed, allowed, atol)
        core.compare(close, distance, allowed, "LE")
        core.and_(close, close, test)
        core.compare(test, a, b, "EQ")
        core.or_(close, close, test)
        if not equal_nan:
            return
        if core.soc.arithmetic.nan_is_unequal:
            core.compare(test, a, a, "NE")
            core.compare(other_test, b, b, "NE")
            core.and_(test, test, other_test)
        else:
            core.compare(test, a, a, "EQ")
            core.compare(other_test, b, b, "EQ")
            core.or_(test, test, other_test)
            core.not_(test, test)
        core.or_(close, close, test)

    def reference(
        self, x1: NDArray[Any], x2: NDArray[Any], rtol: float, atol: float, equal_nan: bool
    ) -> Any:
        a, b = x1.astype(np.float32), x2.astype(np.float32)
        within = np.abs(a - b) <= np.abs(b) * np.float32(rtol) + np.float32(atol)
        return (a == b) | (within & np.isfinite(b)) | (equal_nan & np.isnan(a) & np.isnan(b))

    def random_inputs(self, job: Job, rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Few distinct values, some of them nudged, so that both answers are common."""
        arrays = []
        for spec, given in zip(job.inputs, job.arrays, strict=True):
            if given is None:
                nudges = np.array([1, 1 + 2**-18, 1 + 2**-15, 1 + 2**-7], np.float32)
                values = (
                    np.outer(np.array([-3, 100], np.float32), nudges).ravel().astype(spec.dtype)
                )
                given = np.asarray(values[rng.integers(0, len(values), spec.shape, np.uint8)])
            arrays.append(given)
        return arrays
