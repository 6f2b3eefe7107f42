"""The one table of opcodes.

To add a lane-by-lane instruction, add a line here and a row under `vector.ops` for the chips that
have it. Python kernels get it as a method of `Core`, and Ascend C as a function.
"""

from collections.abc import Callable

import numpy as np

from npusim.isa import (
    arithmetic,
    control,
    conversions,
    copies,
    cube,
    fixpipe,
    fractal_loads,
    halves,
    image_loads,
    matrix_copies,
)
from npusim.isa.addressed import Gather, GatherBlocks, Scatter
from npusim.isa.arithmetic import rounded_once, then
from npusim.isa.casts import Cast
from npusim.isa.compress import Compress
from npusim.isa.conversions import Converting, Dequantizing, Int4Cast, Requantize, narrowed
from npusim.isa.elementwise import (
    Indices,
    Lanewise,
    LongMultiply,
    MultiplyAdd,
    MultiplyAddRelu,
    Shift,
    ShiftEach,
    spread_by_bit,
    spread_unless,
    unchanged,
)
from npusim.isa.instruction import Instruction
from npusim.isa.machine import Form
from npusim.isa.masks import Compare, Select
from npusim.isa.reductions import IndexedReduction, Reduction
from npusim.isa.registers import computing, moving, rearranging
from npusim.isa.registers.rearranging import Rearranging
from npusim.isa.registers.steps import RegisterOpcode
from npusim.isa.shuffles import Brcb, GatherMask, Interleave
from npusim.isa.sorting import MergeSort, Sort32
from npusim.isa.transposes import Transpose, TransposeBlocks
from npusim.isa.vector import VectorOpcode
from npusim.soc import RoundMode, Soc

_ADD_RELU, _SUB_RELU = then(np.add, arithmetic.relu), then(np.subtract, arithmetic.relu)

_VECTOR = (
    Lanewise("add", "Add", halves.add, 2, accumulates=True),
    Lanewise("sub", "Sub", halves.subtract, 2, accumulates=True),
    Lanewise("mul", "Mul", np.multiply, 2, accumulates=True),
    Lanewise("div", "Div", arithmetic.divide, 2),
    Lanewise("max", "Max", arithmetic.maximum, 2, accumulates=True),
    Lanewise("min", "Min", arithmetic.minimum, 2, accumulates=True),
    Lanewise("and", "And", np.bitwise_and, 2, spread=spread_unless(0)),
    Lanewise("or", "Or", np.bitwise_or, 2, spread=spread_unless(1)),
    Lanewise("xor", "", np.bitwise_xor, 2, spread=spread_by_bit),
    MultiplyAdd("fused_mul_add", "FusedMulAdd", lambda dst, a, b: (dst, a, b), 2),
    MultiplyAdd("mul_add_dst", "MulAddDst", lambda dst, a, b: (a, b, dst), 2),
    MultiplyAdd("axpy", "Axpy", lambda dst, x, scalar: (x, scalar, dst), 1, takes_scalar=True),
    Lanewise("adds", "Adds", halves.add, 1, takes_scalar=True),
    Lanewise("subs", "Subs", halves.subtract, 1, takes_scalar=True),
    Lanewise("muls", "Muls", np.multiply, 1, takes_scalar=True),
    Lanewise("divs", "Divs", arithmetic.divide, 1, takes_scalar=True),
    Lanewise("maxs", "Maxs", arithmetic.maximum, 1, takes_scalar=True),
    Lanewise("mins", "Mins", arithmetic.minimum, 1, takes_scalar=True),
    Lanewise("ands", "Ands", np.bitwise_and, 1, takes_scalar=True),
    Lanewise("ors", "Ors", np.bitwise_or, 1, takes_scalar=True),
    Shift("shift_left", "ShiftLeft", arithmetic.shift_left, 1),
    Shift("shift_right", "ShiftRight", np.right_shift, 1),
    Shift("shift_right_rounded", "", arithmetic.shift_right_rounded, 1),
    ShiftEach("shift_left_each", "", arithmetic.shift_left, 2),
    ShiftEach("shift_right_each", "", np.right_shift, 2),
    Lanewise("add_relu", "AddRelu", _ADD_RELU, 2, accumulates=True),
    Lanewise("sub_relu", "SubRelu", _SUB_RELU, 2, accumulates=True),
    Lanewise("abs_sub", "AbsSub", then(np.subtract, np.abs), 2),
    Lanewise("prelu", "Prelu", arithmetic.leaky_relu, 2),
    MultiplyAddRelu("mul_add_relu", "MulAddRelu", lambda dst, a, b: (dst, a, b), 2),
    LongMultiply("mull"),
    Converting("add_relu_cast", "AddReluCast", narrowed(_ADD_RELU), 2),
    Converting("sub_relu_cast", "SubReluCast", narrowed(_SUB_RELU), 2),
    Converting("mul_cast", "MulCast", narrowed(np.multiply), 2),
    Converting("muls_cast", "MulsCast", narrowed(np.multiply, RoundMode.ROUND), 1, True),
    Converting("exp_sub", "ExpSub", arithmetic.exp_of_difference, 2),
    Dequantizing("dequantize", "", conversions.dequantize, 1),
    Dequantizing("add_deq_relu", "AddDeqRelu", conversions.add_dequantize_relu, 2),
    Requantize("requantize"),
    Int4Cast("pack_int4", packed_at=0),
    Int4Cast("unpack_int4", packed_at=1),
    Lanewise("leaky_relu", "LeakyRelu", arithmetic.leaky_relu, 1, takes_scalar=True),
    Lanewise("abs", "Abs", np.abs, 1),
    Lanewise("neg", "Neg", np.negative, 1),
    Lanewise("not", "Not", arithmetic.invert, 1, spread=spread_by_bit),
    Lanewise("relu", "Relu", arithmetic.relu, 1),
    Lanewise("exp", "Exp", rounded_once(np.exp), 1),
    Lanewise("ln", "Ln", rounded_once(np.log), 1),
    Lanewise("sqrt", "Sqrt", np.sqrt, 1),
    Lanewise("rsqrt", "Rsqrt", rounded_once(lambda x: 1 / np.sqrt(x)), 1),
    Lanewise("reciprocal", "Reciprocal", arithmetic.reciprocal, 1),
    Lanewise("copy", "Copy", unchanged, 1, spread=spread_by_bit, max_repeat_stride=4095),
    Lanewise("duplicate", "Duplicate", unchanged, 0, takes_scalar=True),
    Indices("create_vec_index", "CreateVecIndex", arithmetic.count_up, 0, takes_scalar=True),
    Cast("cast"),
    Compare("compare"),
    Compare("compare_scalar"),
    Select("select"),
    Reduction("reduce_sum", "row", "sum"),
    Reduction("reduce_max", "row", "max"),
    Reduction("reduce_min", "row", "min"),
    Reduction("whole_reduce_sum", "whole", "sum"),
    Reduction("whole_reduce_max", "whole", "max"),
    Reduction("whole_reduce_min", "whole", "min"),
    Reduction("block_reduce_sum", "block", "sum"),
    Reduction("block_reduce_max", "block", "max"),
    Reduction("block_reduce_min", "block", "min"),
    Reduction("pair_reduce_sum", "pair", "sum"),
    IndexedReduction("reduce_max_index", "row", "max"),
    IndexedReduction("reduce_min_index", "row", "min"),
    IndexedReduction("whole_reduce_max_index", "whole", "max"),
    IndexedReduction("whole_reduce_min_index", "whole", "min"),
    Brcb("brcb"),
    Gather("gather"),
    GatherMask("gather_mask"),
    GatherBlocks("gather_blocks"),
    Scatter("scatter"),
    Compress("compress"),
    Interleave("interleave"),
    Interleave("deinterleave", undoes=True),
    Transpose("transpose"),
    TransposeBlocks("transpose_blocks"),
    Sort32("sort32"),
    MergeSort("merge_sort"),
)

# The steps of a register function. Every lane-by-lane opcode above is one of them.
_IN_REGISTERS = (
    *(
        computing.Arithmetic(each.name, each, on_bits=each.name in ("and", "or", "xor", "not"))
        for each in _VECTOR
        if isinstance(each, Lanewise) and each.sources
    ),
    computing.Arithmetic("log2", Lanewise("ln", "", rounded_once(np.log2), 1)),
    computing.Arithmetic("log10", Lanewise("ln", "", rounded_once(np.log10), 1)),
    computing.Plain("mull", computing.long_product, row="mull"),
    computing.Plain("add_carry", computing.sum_and_carry, row="add"),
    computing.Plain("sub_carry", computing.difference_and_carry, row="sub"),
    computing.MaskLogic("mask_and", lambda a, b: [a & b], decisive=False),
    computing.MaskLogic("mask_or", lambda a, b: [a | b], decisive=True),
    computing.Plain("mask_xor", lambda a, b: [a ^ b]),
    computing.Plain("mask_not", lambda a: [~a]),
    computing.Plain("masked", lambda a: [a]),
    computing.Cast("cast"),
    computing.CodedCast("coded_cast"),
    computing.Compare("compare"),
    computing.Select("select"),
    computing.Reduce("reduce", "whole"),
    computing.Reduce("reduce_blocks", "block"),
    computing.Reduce("reduce_pairs", "pair"),
    computing.Histogram("histogram"),
    Rearranging("mask", rearranging.pattern, takes_count=True),
    Rearranging("mask_from_word", rearranging.from_word, takes_count=True),
    Rearranging("to_mask", rearranging.to_mask),
    Rearranging("from_mask", rearranging.from_mask),
    Rearranging("duplicate", rearranging.duplicate),
    Rearranging("broadcast", rearranging.broadcast),
    Rearranging("arange", rearranging.count_from, row="create_vec_index"),
    Rearranging("interleave", rearranging.interleave),
    Rearranging("deinterleave", rearranging.deinterleave),
    Rearranging("join", rearranging.join),
    Rearranging("pack", rearranging.pack),
    Rearranging("unpack", rearranging.unpack),
    rearranging.Permuting("permute", rearranging.permute),
    Rearranging("squeeze", rearranging.squeeze, controls=1),
    Rearranging("unsqueeze", rearranging.unsqueeze, controls=1),
    moving.Aligned("load"),
    moving.Aligned("store", stores=True),
    moving.Unaligned("load_unaligned"),
    moving.Unaligned("store_unaligned", stores=True),
    moving.Strided("load_strided"),
    moving.Strided("store_strided", stores=True),
    moving.Indexed("gather"),
    moving.Indexed("scatter", stores=True),
    moving.IndexedBlocks("gather_blocks"),
    moving.Appending("append", stores=True),
    RegisterOpcode("clear_appended"),
    moving.Barrier("barrier"),
)

VECTOR_OPCODES: dict[str, VectorOpcode] = {opcode.name: opcode for opcode in _VECTOR}
REGISTER_OPCODES: dict[str, RegisterOpcode] = {opcode.name: opcode for opcode in _IN_REGISTERS}
OPCODES: dict[str, Callable[..., Instruction | None]] = {
    **VECTOR_OPCODES,
    "copy_bursts": copies.copy_bursts,
    "copy_elements": copies.copy_elements,
    "copy_matrix": matrix_copies.copy_matrix,
    "load_fractals": fractal_loads.load_fractals,
    "load_image": image_loads.load_image,
    "fill": fractal_loads.fill,
    "fixpipe": fixpipe.fixpipe,
    "load_table": matrix_copies.load_table,
    "mmad": cube.mmad,
    "get": control.scalar_access,
    "set": control.scalar_access,
}


def build(soc: Soc, *forms: Form, label: str = "") -> Instruction | None:
    """Checks and prices one row of a stream. The result is None if there is nothing to do.

    Several vector forms can share a row if they differ only in their addresses and extent.
    `label` is what a trace calls the destination.
    """
    return OPCODES[forms[0].opcode](soc, *forms, label=label)
