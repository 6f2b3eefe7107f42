"""The headers that are written from tables, and not by hand."""

import json

from npusim.ascendc import graph_types, library_headers
from npusim.isa.elementwise import Lanewise
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.registers.moving import LOADS, STORES

LANEWISE = {
    each.ascend_c: each
    for each in VECTOR_OPCODES.values()
    if isinstance(each, Lanewise) and each.ascend_c
}

# Their parameters are unlike the others', so include/npusim/api spells them out.
_IRREGULAR = ("AddDeqRelu", "Axpy", "Copy", "CreateVecIndex", "Div", "Duplicate")
# They take a choice of algorithm.
_ITERATIVE = ("Exp", "Ln", "Reciprocal", "Rsqrt", "Sqrt")
# Their templates name the sources' type after the destination's.
_CONVERTING = ("AddReluCast", "ExpSub", "MulAddDst", "MulCast", "SubReluCast")
OLDER_NAMES = {"FusedMulAddRelu": "MulAddRelu"}

# The vendor's names for parts of the API. Each brings all of it here.
_PARTS = (
    "atomic block_sync cache common data_copy determine_compute_sync list_tensor proposal scalar "
    "set_atomic sys_var utils vec_bilinearinterpolation vec_binary vec_binary_scalar vec_brcb "
    "vec_cmpsel vec_createvecindex vec_duplicate vec_gather vec_gather_mask vec_reduce vec_scatter "
    "vec_ternary_scalar vec_transpose vec_unary vec_vconv"
)
_BASIC = (
    *(f"kernel_operator_{part}_intf.h" for part in _PARTS.split()),
    *(f"kernel_{part}.h" for part in ("basic_intf", "common", "tensor", "tpipe", "type", "utils")),
)
_ALIASES = (
    *_BASIC,
    *(f"{folder}/{name}" for folder in ("basic_api", "interface") for name in _BASIC),
    *(f"utils/debug/asc_{name}.h" for name in ("assert", "dump", "printf")),
)


def generated() -> dict[str, str]:
    """The text of each, by its path below an include directory."""
    names = {name: name for name in LANEWISE if name not in _IRREGULAR} | OLDER_NAMES
    calls = [_declaration(name, LANEWISE[of]) for name, of in names.items()]
    lines = ["#pragma once", '#include "npusim/api/vector.h"', "namespace AscendC {", *calls, "}\n"]
    aliases = dict.fromkeys(_ALIASES, '#include "kernel_operator.h"\n')
    return {
        "npusim/api/generated.h": "\n".join(lines),
        "npusim/registers/distributions.h": _distributions(),
        "npusim/graph_tables.h": graph_types.tables(),
        **aliases,
        **library_headers.generated(),
    }


def _distributions() -> str:
    lines = ["#pragma once", "namespace AscendC::Reg {"]
    for kind, table in (("Load", LOADS), ("Store", STORES)):
        lines += [
            f"enum class {kind}Dist {{ {', '.join(f'DIST_{name}' for name in table)} }};",
            f"constexpr const char* {kind.upper()}_DISTS[] = {{{json.dumps(list(table))[1:-1]}}};",
        ]
    return "\n".join([*lines, "}\n"])


def _declaration(name: str, opcode: Lanewise) -> str:
    if name in _ITERATIVE:
        return f"NPUSIM_ITERATIVE({name}, {name.upper()})"
    if opcode.takes_scalar:
        return f"NPUSIM_WITH_SCALAR({name})"
    if opcode.sources == 1:
        return f"NPUSIM_UNARY({name})"
    return f"NPUSIM_{'CONVERTING' if name in _CONVERTING else 'BINARY'}({name})"
