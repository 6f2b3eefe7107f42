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
        "Matmul's MX and weight-quantised products, and its own policies",
        r"MatmulTypeWithScale MatmulWithScalePolicy "
        r"SetTensorScale[AB] SetScale[AB]Type SetAntiQuant(Scalar|Vector) MATMUL_POLICY_\w+",
    ),
    Family(
        "the cube's calls for images, bit modes and groups of cores",
        r"LoadData(3DParamsV1|Unzip) LoadUnzipIndex LoadImageToLocal\w* SetAippFunctions "
        r"\w+BitMode\w* SetFixPipe(Addr|ClipRelu) BroadCastVecToMM Gemm\w* Conv2[Dd]\w* "
        r"DataCopyEnhancedParams BlockMode CubeResGroupHandle KfcWorkspace",
    ),
    Family(
        "the library's collectives and convolutions",
        r"Hccl\w* Conv3[Dd]\w* (lib|adv_api)/(hccl|conv)\w*/.*\.h",
    ),
    Family("complex numbers", r"complex(32|64) Complex"),
    Family(
        "the special registers, other than AR and the switches for saturation",
        r"(Set|Get)StoreAtomicConfig Atomic(Dtype|Op) "
        r"GetProgramCounter GetArchVersion GetSsbufBaseAddr CheckLocalMemoryIA\w*",
    ),
    Family("the spilling of buffers to GM", r"(Init|Read|Write)SpmBuffer"),
    Family("the vendor's CPU debugger", r"ToFile Print GetBaseAddr TBuffAddr ICPU_SET_TILING_KEY"),
    Family("calls of older chips", r"Proposal(Concat|Extract) RpSort16 MrgSort4 VectorPadding"),
    Family(
        "the compiler's intrinsics, other than flags and barriers",
        r"copy_(gm|ubuf|cbuf|matrix)_\w+ load_(gm|cbuf)_\w+ set_(mask|atomic|ffts)_\w+ "
        r"set_vector_mask ffts_cross_core_sync wait_flag_dev get_(imm|acc_val|subblockid|sys_cnt) "
        r"v(add|sub|mul|max|min)s? v(div|abs|exp|ln|relu|sqrt|brcb|sel) vc(add|max|min) "
        r"vconv_\w+ vector_dup __(in|out|inout)_pipe__ __BLOCK_LOCAL__",
    ),
    Family(
        "the rest of the acl runtime and the aclnn operators",
        r"aclrt[A-Z]\w+ acl(nn|op|mdl|prof|Create|Destroy)\w+ aclTensor aclnn\w*[/.].*h",
    ),
    Family(
        "SIMT",
        r"__simt_\w+ __(launch_bounds|maxnreg|shared)__ LAUNCH_BOUND Simt (thread|block)Idx "
        r"(block|grid)Dim warpSize dim3 simt_api/.*\.h",
    ),
    Family(
        "the C API",
        r"asc_\w+ vector_(bool|half|float|\w+_t|\w+_unalign) addr_reg c_api/.*\.h",
    ),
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
# An unknown attribute or namespace can be a syntax error, whose message does not name it.
_UNNAMED = re.compile(r"\b__\w+__\b|(?<=namespace AscendC::)\w+")


def lacks(name: str) -> str | None:
    """What to say of an identifier or header, if it belongs to a part that npusim lacks."""
    for family in FAMILIES:
        if re.fullmatch("|".join(family.names.split()), name):
            return f"{name} belongs to {family.title}, which npusim lacks"
    return None


def unknown_name(compiler_output: str) -> str | None:
    """The first identifier or header that the compiler did not know."""
    unknown = _UNKNOWN.search(compiler_output)
    return next(filter(None, unknown.groups())) if unknown else None


def explain(compiler_output: str, line: str) -> str | None:
    """What to say in place of the compiler's first error, at `line`, if it is over such a part."""
    names = [*_UNNAMED.findall(line.partition("//")[0]), unknown_name(compiler_output)]
    return next(filter(None, (lacks(name or "") for name in names)), None)


def lacked(what: str) -> KernelError:
    return fault(Kind.UNSUPPORTED, lacks(what) or f"npusim lacks {what}")
