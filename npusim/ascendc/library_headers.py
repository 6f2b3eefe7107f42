"""The library's regular C++, written from its table.

A function's `parameters` are its overloads, between bars. `T[] x` is a tensor, `T x` a number and
`U& x` either; `scratch` and `count` are the manual's, and a question mark makes one optional.

Its `template` lists types, and: `reuse`, the reserved isReuseSource; `spoil`, where that has an
effect; `unused NAME`, an option that our version lacks; `TYPE name`, one that it takes; `config`,
the struct of the 950's functions. `algorithms` has the default config and its choices, of which
any with a ! is refused. `setting` is one more field of the config.
"""

import itertools
import re
from collections.abc import Iterator
from functools import cache

from npusim.ascendc import library_tilings
from npusim.base.dtypes import as_dtype
from npusim.library.formulas import Formula, Need
from npusim.library.functions import FUNCTIONS, Function, Vendor

_PARTS = {
    "activation": "gelu geglu logsoftmax reglu sigmoid silu softmax softmaxflash softmaxflashv2 "
    "softmaxflashv3 softmaxgrad simplesoftmax swiglu swish",
    "broadcast": "broadcast",
    "filter": "dropout",
    "index": "arithprogression",
    "math": "acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum digamma erf erfc exp "
    "floor fmod frac lgamma log power round sign sin sinh tan tanh trunc xor",
    "normalization": "batchnorm deepnorm groupnorm layernorm layernormgrad normalize rmsnorm",
    "pad": "broadcast pad",
    "quantization": "ascend_antiquant ascend_dequant ascend_quant",
    "reduce": "mean reduce sum",
    "select": "selectwithbytesmask",
    "sort": "sort topk",
    "transpose": "confusion_transpose transdata",
}


@cache
def generated() -> dict[str, str]:
    regular = [each for each in FUNCTIONS.values() if each.vendor.parameters]
    configs = [line for each in regular for line in _config(each.vendor)]
    calls = [line for each in regular for line in _declarations(each)]
    needs = [
        f"inline constexpr Needs {each.name.upper()} = {{{_need(each, 2)}, {_need(each, 4)}}};"
        for each in FUNCTIONS.values()
    ]
    queries = [f"NPUSIM_QUERIES({each.vendor.name}, {each.name.upper()})" for each in regular]
    return {
        "npusim/library/generated_types.h": _header(
            "<stdint.h>", *_within("AscendC", configs), *library_tilings.for_kernels()
        ),
        "npusim/library/generated.h": _header(
            '"npusim/library/parameters.h"', *_within("AscendC", calls)
        ),
        "npusim/library/generated_queries.h": _header(
            '"npusim/library/needs.h"',
            *_within("npusim::needs", needs),
            *_within("AscendC", queries),
            *library_tilings.for_hosts(),
        ),
        **_aliases(),
    }


def _aliases() -> dict[str, str]:
    """The vendor's headers of one function, or of its tiling. Each brings all the others here."""
    parts = [f"{folder}/{name}" for folder, names in _PARTS.items() for name in names.split()]
    for_kernels = [f"{root}/{part}.h" for root in ("lib", "adv_api") for part in parts]
    for_hosts = [f"{root}/{x}_tiling.h" for root in ("lib", "adv_api", "tiling") for x in parts]
    for_kernels += ["adv_api/kernel_api.h", "lib/kernel_api.h"]
    for_hosts += ["adv_api/tiling_api.h", "lib/tiling_api.h"]
    roots = "lib", "adv_api"
    for_hosts += [
        f"{root}/matmul/{x}_tiling.h" for root in (*roots, "tiling") for x in ("bmm", "matmul")
    ]
    matmul = [
        f"{root}/{x}.h"
        for root in roots
        for x in ("matmul_intf", "matmul/matmul_intf", "matmul/matmul")
    ]
    return {
        **dict.fromkeys(matmul, '#include "npusim/matmul/object.h"\n'),
        **dict.fromkeys(for_kernels, '#include "kernel_operator.h"\n'),
        **dict.fromkeys(for_hosts, '#include "tiling/tiling_api.h"\n'),
    }


def _header(included: str, *lines: str) -> str:
    return "\n".join(["#pragma once", f"#include {included}", *lines, ""])


def _within(namespace: str, lines: list[str]) -> list[str]:
    return [f"namespace {namespace} {{", *lines, "}"]


def _need(function: Function, itemsize: int) -> str:
    """The most that any of its dtypes of that size needs, with either algorithm."""
    names = "float16", "float32", "int16", "int32"
    taken = [as_dtype(name) for name in names if name in function.vendor.dtypes.split()]
    sized = [each for each in taken if each.itemsize == itemsize] or taken
    choices = [{"algorithm": at} for at in (0, 1)] if _takes(function, "algorithm") else [{}]
    parts = [Need()]
    for part in function.sized_by:
        if isinstance(part, Formula):
            needs = [part.need(dtype, **options) for dtype in sized for options in choices]
            part = Need(*map(max, zip(*needs, strict=True)))
        parts.append(part)
    return f"{{{', '.join(str(sum(figures)) for figures in zip(*parts, strict=True))}}}"


def _takes(function: Function, option: str) -> bool:
    return option in function.signature.parameters


def _snake(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _default_config(vendor: Vendor) -> str:
    usual = f"DEFAULT_{_snake(vendor.name).upper().replace('SIN_COS', 'SINCOS')}_CONFIG"
    return vendor.algorithms.partition(" ")[0] or usual


def _config(vendor: Vendor) -> Iterator[str]:
    name, first = vendor.name, "bool isReuseSource = false"
    if vendor.algorithms:
        choices = ", ".join(vendor.algorithms.replace("!", "").split()[1:])
        yield f"enum class {name}Algo {{ {choices} }};"
        first = f"{name}Algo algo = {{}}"
    if vendor.algorithms or "config" in vendor.template:
        members = "".join(f"{each}; " for each in (first, vendor.setting) if each)
        yield f"struct {name}Config {{ {members}}};"
        yield f"inline constexpr {name}Config {_default_config(vendor)} = {{}};"


def _declarations(function: Function) -> Iterator[str]:
    vendor, template, options, refusals = function.vendor, [], [], ""
    name, setting = vendor.name, vendor.setting
    for item in (vendor.template or "T, reuse").split(", "):
        kind, _, own = item.partition(" ")
        if kind in ("reuse", "spoil"):
            template.append("bool isReuseSource = false")
            options += ["npusim::Spoil{isReuseSource}"] * (kind == "spoil")
        elif kind == "unused":
            template.append(f"bool {own} = false")
            options.append(f'npusim::Unused{{"{own}", {own}}}')
        elif kind == "config":
            template.append(f"const {name}Config& config = {_default_config(vendor)}")
        else:
            template.append(item if own else f"class {item}")
            options += [f'npusim::Option{{"{own}", {own}}}'] * bool(own)
    if vendor.algorithms:
        default, first, second = vendor.algorithms.split()
        template.append(f"const {name}Config& config = {default}")
        chosen = f"config.algo != {name}Algo::{first}"
        if second.startswith("!"):
            refusals = f'if ({chosen}) npusim::lack("{name} by {second[1:]}", site); '
        elif _takes(function, "algorithm"):
            options.append(f'npusim::Option{{"algorithm", {chosen}}}')
        else:
            options.append(f'npusim::Unused{{"{second}", {chosen}}}')
    if setting:
        field = setting.split()[1]
        options.append(f'npusim::Option{{"{_snake(field)}", config.{field}}}')
    for parameters, arguments in _overloads(vendor.parameters):
        yield (
            f"template <{', '.join(template)}> void {name}({parameters}, npusim::Site site = {{}}) "
            f'{{ {refusals}npusim::library("{function.name}", site, '
            f"{', '.join([*arguments, *options])}); }}"
        )


def _overloads(spelling: str) -> Iterator[tuple[str, list[str]]]:
    for overload in spelling.split(" | "):
        choices = [(x[:-1], "") if x.endswith("?") else (x,) for x in overload.split(", ")]
        for chosen in itertools.product(*choices):
            items = list(filter(None, chosen))
            source = next((x.split()[1] for x in items[1:] if "[]" in x), "dst")
            count = "count" if "count" in items else f"{source}.GetSize()"
            parameters, arguments = zip(*(_parameter(item, count) for item in items), strict=True)
            yield ", ".join(filter(None, parameters)), list(filter(None, arguments))


def _parameter(item: str, count: str) -> tuple[str, str]:
    """How it is declared, and how it is passed on."""
    kind, _, name = item.rpartition(" ")
    if name == "scratch":
        return "const LocalTensor<uint8_t>& scratch", "npusim::scratch(scratch)"
    if name == "count":
        return "int64_t count", ""
    if kind.endswith("[]"):
        declared = f"const LocalTensor<{kind[:-2]}>& {name}"
    else:
        declared = f"const {item}" if kind.endswith("&") else f"npusim::Given<{kind}> {name}"
    return declared * bool(kind), f"npusim::lanes({name}, {count})"
