"""The parts of Ascend C that npusim lacks, so that a source that uses one is told so by name."""

import re
from typing import NamedTuple

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind


class Family(NamedTuple):
    """`names` are regular expressions, between spaces, for identifiers and for headers."""

    title: str
    names: str


FAMILIES = (
    Family(
        "the Matmul object",
        r"matmul(_tiling)? \w*Matmul\w* TCubeTiling CubeFormat REGIST_MATMUL_OBJ CFG_(NORM|MDL) "
        r"Get(MM|MDL|Normal)Config lib/matmul.*\.h",
    ),
    Family(
        "the cube's calls for images, bit modes and groups of cores",
        r"LoadData(3DParamsV1|Unzip) LoadUnzipIndex LoadImageToLocal\w* SetAippFunctions "
        r"\w+BitMode\w* SetFixPipe(Addr|ClipRelu) BroadCastVecToMM Gemm\w* Conv2[Dd]\w* TSCM "
        r"DataCopyEnhancedParams BlockMode CubeResGroupHandle KfcWorkspace",
    ),
    Family(
        "the library's collectives and convolutions",
        r"Hccl\w* Conv3[Dd]\w* (lib|adv_api)/(hccl|conv)\w*/.*\.h",
    ),
    Family(
        "the 950's register functions",
        r"__simd_(vf|callee)__ __VEC_SCOPE__ asc_vf_call VF_CALL Reg MicroAPI RegTensor MaskReg",
    ),
    Family("complex numbers", r"complex(32|64) Complex"),
    Family(
        "the special registers, other than the switches for saturation",
        r"(Get|Clear)Spr SpecialPurposeReg (Set|Get)StoreAtomicConfig Atomic(Dtype|Op) "
        r"GetProgramCounter GetArchVersion GetSsbufBaseAddr CheckLocalMemoryIA\w*",
    ),
    Family("the spilling of buffers to GM", r"(Init|Read|Write)SpmBuffer"),
    Family("the vendor's CPU debugger", r"ToFile Print GetBaseAddr TBuffAddr"),
    Family("calls of older chips", r"Proposal(Concat|Extract) RpSort16 MrgSort4 VectorPadding"),
    Family("SIMT", r"__simt_\w+ __launch_bounds__ Simt (thread|block)Idx dim3 simt_api/.*\.h"),
    Family("the C API", r"asc_\w+ c_api/.*\.h"),
    Family(
        "the tensor API",
        r"Te MakeTensor\w* TensorTrait is_tensorTrait tensor_api/.*\.h",
    ),
)

# How g++ and clang say that they do not know a name.
_UNKNOWN = re.compile(
    r"error: (?:([\w/.]+): No such file|'([\w/.]+)' file not found"
    r"|.*(?:no \w+ named|undeclared identifier|unknown type name|arguments to) '(\w+)'"
    r"|'(?:[\w:]*::)?(\w+)'.* (?:is not a|not name a|not declared|not been declared))"
)


def lacks(name: str) -> str | None:
    """What to say of an identifier or header, if it belongs to a part that npusim lacks."""
    for family in FAMILIES:
        if re.fullmatch("|".join(family.names.split()), name):
            return f"{name} belongs to {family.title}, which npusim lacks"
    return None


def explain(compiler_output: str) -> str | None:
    """What to say in place of the compiler's first error, if that is over such a part."""
    unknown = _UNKNOWN.search(compiler_output)
    return lacks(next(filter(None, unknown.groups()))) if unknown else None


def lacked(what: str) -> KernelError:
    return fault(Kind.UNSUPPORTED, lacks(what) or f"npusim lacks {what}")
