"""Tensors from the command line and from files, and back into files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from npusim.base.dtypes import EXTENDED, Array, DType, as_dtype, bits_of
from npusim.base.errors import InputError
from npusim.base.files import replacing, user_path
from npusim.base.tensors import TensorSpec, as_tensor, parse_spec
from npusim.base.text import parse_value, refuse_grouped_digits
from npusim.cli.numpy_files import read_npy, read_npz

_NUMPY_FILE = re.compile(r"(?P<path>.*\.(?P<suffix>np[yz]))(?::(?P<rest>.*))?", re.I | re.S)
_LITERAL = re.compile(r"\s*(?P<dtype>\w+)\((?P<values>.*)\)\s*")
_RAW_FILE = re.compile(r"(?P<path>.+):(?P<spec>[^:]*:[^:]*)", re.S)


def read_input(name: str, source: str, role: str = "input") -> Array | TensorSpec:
    """SHAPE:DTYPE, DTYPE(VALUE), x.npy[:DTYPE], a.npz[:KEY[:DTYPE]] or x.bin:SHAPE:DTYPE."""
    try:
        if match := _NUMPY_FILE.fullmatch(source):
            path, rest = user_path(match["path"]), match["rest"] or ""
            if match["suffix"].lower() == "npy":
                return _typed(read_npy(path), rest)
            key, _, dtype = rest.partition(":")
            return _typed(read_npz(path, key or name), dtype)
        if match := _LITERAL.fullmatch(source):
            return _literal(as_dtype(match["dtype"]), match["values"])
        if match := _RAW_FILE.fullmatch(source):
            return _read_raw(user_path(match["path"]), parse_spec(match["spec"]))
        if ":" not in source and Path(source).suffix:
            raise InputError(f"a raw file needs its shape and dtype, as in {source}:64x64:float16")
        return parse_spec(source)
    except InputError as error:
        raise InputError(f"{role} {name}: {error}") from None
    except OSError as error:
        raise InputError(
            f"{role} {name}: cannot read {source}: {error.strerror or error}"
        ) from None
    except Exception as error:  # NumPy, zipfile and zlib each raise their own kinds.
        raise InputError(f"{role} {name}: cannot read {source}: {error}") from None


def _literal(dtype: DType, text: str) -> Array:
    """`int8(3)` is a scalar, and `float32([0.5])` has one axis."""
    refuse_grouped_digits(text)
    numbers = [parse_value(each) for each in text.strip().strip("[]").split(",")]
    if not all(isinstance(each, int if dtype.kind in "iub" else int | float) for each in numbers):
        raise InputError(f"{text!r} is not a list of {dtype} values")
    with np.errstate(over="ignore"):
        return np.array(numbers if "[" in text or len(numbers) > 1 else numbers[0], dtype)


def _typed(array: Array, dtype: str) -> Array | TensorSpec:
    """NumPy's files cannot name bfloat16 or float8, and hold just their bits."""
    if dtype:
        wanted = as_dtype(dtype)
        holds_bits = wanted.name in EXTENDED and array.dtype.kind in "Vui"
        if holds_bits and array.itemsize == wanted.itemsize:
            array = array.astype(array.dtype.newbyteorder("="), copy=False).view(wanted)
        elif array.dtype.name != wanted.name:
            raise InputError(f"the file holds {array.dtype.name}, not {wanted.name}")
    elif array.dtype.kind == "V" and not array.dtype.names:
        example = "bfloat16" if array.itemsize == 2 else "float8_e4m3fnuz"
        raise InputError(
            f"the file does not name its dtype; add it, as in x.npy:{example} or a.npz:x:{example}"
        )
    return as_tensor(array, "the file's content")


def _read_raw(path: Path, spec: TensorSpec) -> Array:
    with path.open("rb") as file:
        nbytes = file.seek(0, os.SEEK_END)
    if nbytes != spec.nbytes:
        raise InputError(f"{path} has {nbytes:,} bytes, but {spec} takes {spec.nbytes:,}")
    if nbytes == 0:
        return np.empty(spec.shape, spec.dtype)
    return np.memmap(path, np.uint8, "r").view(spec.dtype).reshape(spec.shape)


def check_output_file(path: Path, outputs: int) -> None:
    if path.suffix.lower() not in (".npz", ".npy", ".bin"):
        raise InputError(f"--save writes .npz, .npy or raw .bin files, not {path}")
    if path.suffix.lower() != ".npz" and outputs != 1:
        raise InputError(f"{path} can hold one output, but there are {outputs}; save to .npz")


def save_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    """bfloat16 and float8 go as unsigned integers with the same bits, which any NumPy can load."""
    stored: dict[str, Any] = {
        name: array.view(bits_of(array.dtype)) if array.dtype.name in EXTENDED else array
        for name, array in outputs.items()
    }
    with replacing(path) as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, **stored)
        elif path.suffix.lower() == ".npy":
            np.save(file, *stored.values())
        else:
            file.write(next(iter(stored.values())).tobytes())
