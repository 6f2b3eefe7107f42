"""The element types and formats of host code, for include/graph/types.h and for Python."""

from typing import NamedTuple


class GraphType(NamedTuple):
    """`name` follows `ge::DT_`. `spelling` is a kernel's type, if npusim has one."""

    name: str
    number: int
    bits: int
    spelling: str = "void"


# By NumPy's names.
DTYPES = {
    "float32": GraphType("FLOAT", 0, 32, "float"),
    "float16": GraphType("FLOAT16", 1, 16, "half"),
    "int8": GraphType("INT8", 2, 8, "int8_t"),
    "int32": GraphType("INT32", 3, 32, "int32_t"),
    "uint8": GraphType("UINT8", 4, 8, "uint8_t"),
    "int16": GraphType("INT16", 6, 16, "int16_t"),
    "uint16": GraphType("UINT16", 7, 16, "uint16_t"),
    "uint32": GraphType("UINT32", 8, 32, "uint32_t"),
    "int64": GraphType("INT64", 9, 64, "int64_t"),
    "uint64": GraphType("UINT64", 10, 64, "uint64_t"),
    "float64": GraphType("DOUBLE", 11, 64, "double"),
    "bool": GraphType("BOOL", 12, 8, "bool"),
    "string": GraphType("STRING", 13, 0),
    "complex64": GraphType("COMPLEX64", 16, 64),
    "complex128": GraphType("COMPLEX128", 17, 128),
    "qint8": GraphType("QINT8", 18, 8),
    "qint16": GraphType("QINT16", 19, 16),
    "qint32": GraphType("QINT32", 20, 32),
    "quint8": GraphType("QUINT8", 21, 8),
    "quint16": GraphType("QUINT16", 22, 16),
    "bfloat16": GraphType("BF16", 27, 16, "bfloat16_t"),
    "undefined": GraphType("UNDEFINED", 28, 0),
    "int4": GraphType("INT4", 29, 4),
    "uint1": GraphType("UINT1", 30, 1),
    "int2": GraphType("INT2", 31, 2),
    "uint2": GraphType("UINT2", 32, 2),
    "complex32": GraphType("COMPLEX32", 33, 32),
    "hifloat8": GraphType("HIFLOAT8", 34, 8, "hifloat8_t"),
    "float8_e5m2": GraphType("FLOAT8_E5M2", 35, 8, "fp8_e5m2_t"),
    "float8_e4m3fn": GraphType("FLOAT8_E4M3FN", 36, 8, "fp8_e4m3fn_t"),
    "float8_e8m0": GraphType("FLOAT8_E8M0", 37, 8, "fp8_e8m0_t"),
    "float4_e2m1": GraphType("FLOAT4_E2M1", 40, 4, "fp4x2_e2m1_t"),
    "float4_e1m2": GraphType("FLOAT4_E1M2", 41, 4, "fp4x2_e1m2_t"),
}

FORMATS = {
    "NCHW": 0,
    "NHWC": 1,
    "ND": 2,
    "NC1HWC0": 3,
    "FRACTAL_Z": 4,
    "NC1HWC0_C04": 12,
    "FRACTAL_Z_C04": 13,
    "CHWN": 14,
    "HWCN": 16,
    "C1HWNCoC0": 25,
    "NDHWC": 27,
    "FRACTAL_ZZ": 28,
    "FRACTAL_NZ": 29,
    "NCDHW": 30,
    "DHWCN": 31,
    "NDC1HWC0": 32,
    "FRACTAL_Z_3D": 33,
    "CN": 34,
    "NC": 35,
    "RESERVED": 40,
    "ALL": 41,
    "NCL": 47,
}


def tables() -> str:
    """A header with a macro for each table, which applies its argument to every row."""
    dtypes = " ".join(f"X({', '.join(map(str, each))})" for each in DTYPES.values())
    formats = " ".join(f"X({name}, {number})" for name, number in FORMATS.items())
    return f"#define NPUSIM_DTYPES(X) {dtypes}\n#define NPUSIM_FORMATS(X) {formats}\n"
