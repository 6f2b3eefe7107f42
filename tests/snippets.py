"""Many small pieces of Ascend C in one source, so that each chip needs one build."""

import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import npusim
from npusim.base.dtypes import as_dtype

BYTES = 4096
_C_TYPES = {"float16": "half", "float32": "float", "float8_e4m3fn": "fp8_e4m3fn_t"}
_SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
{shared}
{functions}
__global__ __vector__ void snippets(GM_ADDR z, GM_ADDR x, GM_ADDR y, int which) {{
  switch (which) {{ {cases} }}
}}
"""
_TENSOR = "GlobalTensor<{0}> {1}g; {1}g.SetGlobalBuffer((__gm__ {0}*){1}p);\n"
_STAGING = """
LocalMemAllocator<> ub;
auto z = ub.Alloc<{0}>(4096 / sizeof({0}));
auto x = ub.Alloc<{1}>(4096 / sizeof({1}));
auto y = ub.Alloc<{2}>(4096 / sizeof({2}));
DataCopy(z, zg, z.GetSize()); DataCopy(x, xg, x.GetSize()); DataCopy(y, yg, y.GetSize());
PipeBarrier<PIPE_ALL>();
{{ {code}
}}
PipeBarrier<PIPE_ALL>();
DataCopy(zg, z, z.GetSize());
"""


class Snippets:
    """Add all of them before the first is run."""

    def __init__(self, shared=""):
        self._shared, self._functions = shared, []

    def in_gm(self, code, dtypes="float32"):
        """`code` has the GlobalTensors zg, xg and yg, with one dtype for all or one for each."""
        return self._add(code, dtypes, lambda *types, code: code)

    def in_ub(self, code, dtypes="float32"):
        """It also has their copies z, x and y, and the allocator `ub`. z is stored afterwards."""
        return self._add(code, dtypes, _STAGING.format)

    def _add(self, code, dtypes, wrap):
        names = (dtypes.split() + dtypes.split()[-1:] * 2)[:3]
        types = [_C_TYPES.get(name, f"{name}_t") for name in names]
        body = "".join(map(_TENSOR.format, types, "zxy")) + wrap(*types, code=code)
        self._functions.append(body)
        return Snippet(self, len(self._functions) - 1, [as_dtype(name) for name in names])

    @cached_property
    def kernel(self):
        self._folder = tempfile.TemporaryDirectory()
        functions = "".join(
            f"__aicore__ void f{at}(GM_ADDR zp, GM_ADDR xp, GM_ADDR yp) {{\n{body}\n}}\n"
            for at, body in enumerate(self._functions)
        )
        cases = " ".join(f"case {at}: return f{at}(z, x, y);" for at in range(len(self._functions)))
        path = Path(self._folder.name, "snippets.asc")
        path.write_text(_SOURCE.format(shared=self._shared, functions=functions, cases=cases))
        return npusim.compile(path)


class Snippet(NamedTuple):
    source: Snippets
    number: int
    dtypes: list

    def arrays(self, **given):
        """z holds 7s, and x and y small whole numbers, but for what is given of their starts."""
        generator = np.random.default_rng(0)
        made = {}
        for name, dtype in zip("zxy", self.dtypes, strict=True):
            numbers = generator.integers(
                0 if dtype.kind == "u" else -20, 21, BYTES // dtype.itemsize
            )
            made[name] = (numbers * 0 + 7 if name == "z" else numbers).astype(dtype)
            start = np.ravel(given.get(name, ()))
            made[name][: start.size] = start
        return list(made.values())

    def launch(self, arrays, soc="910b", cores=1, **options):
        arguments = [*arrays, self.number]
        return npusim.launch(self.source.kernel, arguments, soc=soc, cores=cores, **options)

    def __call__(self, soc="910b", cores=1, **given):
        """z, x and y after a run with no finding of any kind."""
        arrays = self.arrays(**given)
        warnings = self.launch(arrays, soc, cores).warnings
        assert not warnings, str(warnings[0])
        return arrays

    def fault(self, soc="910b", cores=1, auto_sync=True, **given):
        with pytest.raises(npusim.KernelError) as caught:
            self.launch(self.arrays(**given), soc, cores, auto_sync=auto_sync)
        return caught.value.findings[0]

    def warning(self, soc="910b", cores=1, **given):
        (warning,) = self.launch(self.arrays(**given), soc, cores).warnings
        return warning


def marks_of(finding):
    """The comment that ends each line that it cites."""
    return [re.sub(r".*// |.*", "", place.source, count=1) for place in finding.locations]


def starts_with(z, expected):
    """The rest must be untouched."""
    expected = np.ravel(expected).astype(z.dtype)
    np.testing.assert_array_equal(z[: expected.size], expected)
    np.testing.assert_array_equal(z[expected.size :], z.dtype.type(7))
