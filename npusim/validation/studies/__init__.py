"""Kernels that do what published ones do, so that only the timing can differ.

They follow their originals' tiles, buffers and order. They are for timing: some leave out a flag
that their original lacks too, and some use a buffer where it has a register.
"""

from collections.abc import Mapping
from typing import Any

from npusim.lang.kernel import Function, kernel
from npusim.ops.simulation import Launch
from npusim.validation.studies import copying, grouped, products, streaming

_STUDIES: Mapping[str, tuple[Function, str]] = {
    "EmptyStudy": (lambda core, x: None, "vector"),
    "AddStudy": (copying.add, "vector"),
    "CopyStudy": (copying.copy, "vector"),
    "StridedStudy": (copying.gather_columns, "vector"),
    "FractalStudy": (streaming.to_fractals, "vector"),
    "GeluStudy": (streaming.gelu, "vector"),
    "SoftmaxStudy": (streaming.softmax, "vector"),
    "DivideStudy": (streaming.divide, "vector"),
    "ModuloStudy": (streaming.floor_mod, "vector"),
    "MmadStudy": (products.by_hand, "cube"),
    "MmadGeluStudy": (products.with_gelu, "mix"),
    "MatmulStudy": (products.by_object, "cube"),
    "GroupedStudy": (grouped.quantised_groups, "mix"),
}


def study_launch(name: str, settings: Mapping[str, Any]) -> Launch:
    params, (function, kind) = dict(settings), _STUDIES[name]
    cores = params.pop("cores")
    kind = "cube" if params.get("memory") == "L1" else kind
    return Launch(kernel(kind=kind)(function), cores, params, claim_reserve=True)
