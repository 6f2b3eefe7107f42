"""The parts and units that every chip shares."""

from enum import StrEnum

BLOCK_BYTES = 32
REPEAT_BYTES = 256
FRACTAL_ROWS = 16
TENSOR_ALIGN_BYTES = 512


class Pipe(StrEnum):
    S = "S"
    MTE2 = "MTE2"
    MTE1 = "MTE1"
    M = "M"
    FIX = "FIX"
    V = "V"
    MTE3 = "MTE3"


class Memory(StrEnum):
    GM = "GM"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"
    BT = "BT"  # The bias table.
    FB = "FB"  # The fixpipe's buffer, for the scales of columns.
    L0X = "L0X"  # What goes with L0A and L0B: the scales of MX, or a sparse matrix's indices.


class Order(StrEnum):
    """How a matrix lies. The capital is the order of fractals, the small letter that inside one.

    Z goes row by row and N column by column. ND is a plain matrix, with no fractals.
    """

    ND = "ND"
    NZ = "Nz"
    ZZ = "Zz"
    ZN = "Zn"


class CoreKind(StrEnum):
    VECTOR = "vector"
    CUBE = "cube"
    MIX = "mix"


class RoundMode(StrEnum):
    NONE = "none"
    RINT = "rint"
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"
    TRUNC = "trunc"
    ODD = "odd"
