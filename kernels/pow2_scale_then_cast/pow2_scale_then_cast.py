"""Pow2ScaleThenCast. No chip has these float8 formats, so the kernel builds the bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Core, InputError, Job, Tensor, TensorSpec

from ..elementwise import Elementwise

SCALES = range(-32, 32)
HALF_MANTISSA_BITS = 10
HALF_BIAS = 15
HALF_LEAST_NORMAL = 1 << HALF_MANTISSA_BITS
NAN_CODE = 0x80


class Format(NamedTuple):
    mantissa_bits: int
    bias: int


FORMATS = {"FLOAT8_143": Format(3, 8), "FLOAT8_152": Format(2, 16)}


@npusim.operator
class Pow2ScaleThenCast(Elementwise):
    """Multiplies by 2 to the power of metadata, and rounds to one of Graphcore's 8-bit floats."""

    inputs = ("input", "metadata")
    outputs = ("output",)
    dtypes = tuple(
        f"{value}, {scale} -> {code}"
        for value in ("float16", "float32")
        for scale in ("int8", "int32")
        for code in FORMATS
    )
    example = {"input": "512x1024:float32"}
    example_attrs = {"to": "FLOAT8_143"}
    registration = {
        "framework": "Graphcore PopART",
        "identifier": "Onnx::CustomOperators::Pow2ScaleThenCast",
        "metadata": "int8; int32 is taken too, as PopXL passes it",
        "gradient": "none: float8 is not supported for training",
        "can_be_replaced_by_identity": False,
    }
    scalar_inputs = ("metadata",)
    scratch = ("float32", "int16", "int16", "int16")

    class Attrs:
        to: Literal["FLOAT8_143", "FLOAT8_152"]

    def output_dtype(self, job: Job) -> object:
        return job.attrs["to"]

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        outputs, metadata = super().infer(job), job.arrays[1]
        if metadata is not None and metadata.item() not in SCALES:
            raise InputError(
                f"metadata is the log2 of the scale, a whole number from {SCALES[0]} to "
                f"{SCALES[-1]}, not {metadata.item()}"
            )
        return outputs

    def compute(
        self,
        core: Core,
        y: Tensor,
        x: Tensor,
        scaled: Tensor,
        code: Tensor,
        spare: Tensor,
        bits: Tensor,
        to: str,
        metadata: Any,
    ) -> None:
        mantissa_bits, bias = FORMATS[to]
        dropped = HALF_MANTISSA_BITS - mantissa_bits
        # Scaled so that the exponent fields agree, a code is the top of a float16's bits. Rounding
        # to odd makes no false ties, and lets the rest run on twice the lanes.
        shift = min(0, bias - HALF_BIAS)
        core.muls(scaled, x, 2.0**metadata * 2.0**shift)
        core.cast(bits.view("float16"), scaled, "odd", saturate=False)
        core.abs(code.view("float16"), bits.view("float16"))
        # Overflow, infinity and NaN all become the least magnitude that rounds to NAN_CODE.
        too_large = (NAN_CODE << dropped) - (1 << dropped - 1)
        if bias > HALF_BIAS:  # The top exponent would be infinity, so double the bits as integers.
            core.mins(code, code, too_large - HALF_LEAST_NORMAL)
            core.mins(spare, code, HALF_LEAST_NORMAL)
            core.add(code, code, spare)
        else:
            core.mins(code, code, too_large)

        # To round half to even, add just under a half, and the lowest bit that is kept.
        unsigned_code, unsigned_spare = code.view("uint16"), spare.view("uint16")
        core.shift_left(unsigned_spare, unsigned_code, 15 - dropped)
        core.shift_right(unsigned_spare, unsigned_spare, 15)
        core.add(code, code, spare)
        core.adds(code, code, (1 << dropped - 1) - 1)
        core.shift_right(unsigned_code, unsigned_code, dropped)

        # Zero takes no sign, since that code is NaN.
        core.shift_right(unsigned_spare, bits.view("uint16"), 15)
        core.min(spare, spare, code)
        core.shift_left(spare, spare, 7)
        core.or_(code, code, spare)
        if core.soc.cast_modes("int16", "uint8"):
            core.cast(y, code)
        else:
            core.cast(spare.view("float16"), code)
            core.cast(y, spare.view("float16"))

    def reference(self, x: NDArray[Any], metadata: NDArray[Any], to: str) -> Any:
        scaled = np.ldexp(x.astype(np.float32), metadata.item())
        return np.asarray(scaled).astype(TensorSpec((), to).dtype)

    def tolerance(self, job: Job) -> tuple[float, float]:
        return 0, 0

    def implied_inputs(self, given: Mapping[str, TensorSpec]) -> Mapping[str, TensorSpec]:
        return {"metadata": TensorSpec((), "int8")}

    def random_inputs(self, job: Job, rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """A small scale, and normal values."""
        (x_spec, scale_spec), (x, scale) = job.inputs, job.arrays
        if x is None:
            x = np.asarray(rng.standard_normal(x_spec.shape, np.float32)).astype(x_spec.dtype)
        if scale is None:
            scale = np.asarray(rng.integers(-4, 5, scale_spec.shape)).astype(scale_spec.dtype)
        return [x, scale]
