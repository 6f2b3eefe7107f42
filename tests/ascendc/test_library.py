"""The library from Ascend C, against NumPy in float64. The cases are in library_cases."""

import numpy as np
import pytest
from library_cases.source import CASES, SOURCE

from npusim.base.findings import Kind

ULPS = 16


@pytest.mark.parametrize(("snippet", "soc", "expected", "given"), CASES)
def test_values(snippet, soc, expected, given):
    _, x, y = (each.astype(np.float64) for each in snippet.arrays(**given))
    z = snippet(soc, **given)[0]
    parts = expected(x, y)
    rest = np.ones(z.size, bool)
    for offset, part in (parts if isinstance(parts, dict) else {0: parts}).items():
        part = np.ravel(part).astype(np.float64)
        rest[offset : offset + part.size] = False
        unit = {"float32": ULPS * 2.0**-24, "float16": 2.0**-9}.get(z.dtype.name, 0)
        got = z[offset : offset + part.size].astype(np.float64)
        np.testing.assert_allclose(
            got, part, unit, unit * np.median(abs(part)), err_msg=f"at {offset}"
        )
    np.testing.assert_array_equal(z[rest], z.dtype.type(7))


FAULTS = [
    ("Hypot(z, x, y, 8);", Kind.UNSUPPORTED, "Hypot"),
    ("Tanh(AS(int32_t, z), AS(int32_t, x), 8);", Kind.UNSUPPORTED, "Tanh of int32"),
    ("Tanh(z[1], x, 8);", Kind.ALIGNMENT, "in Tanh"),
    ("Tanh(z, x, 1 << 20);", Kind.RANGE, "passes the end of UB"),
    ("SoftMax(z, x, SoftMaxTiling(), {2, 12, 2, 12});", Kind.RANGE, "blocks of 32 B"),
    ("SoftMax(z, x, SoftMaxTiling());", Kind.RANGE, "oriSrcK"),
    ("RmsNorm(z, x, y, 0.1f, {});", Kind.RANGE, "originalHLength"),
    ("GroupNorm(z, z, z, x, y, y, 0.1f, {});", Kind.RANGE, "multiple of the groups"),
    ("AscendQuant(AS(int8_t, z), x, y, 0.0f, 32, 40);", Kind.RANGE, "number of scales"),
]
WARNINGS = [
    ("Tanh(z, x, ROOM(64), 512);", Kind.OVERFLOW, "the vendor's may need less"),
    ("Tanh(x, x, 512);", Kind.OVERLAP, "does not let the destination of Tanh overlap"),
    ("Tanh(z, x, 1032);", Kind.RANGE, "which has 4,096 B"),
]


def with_snippets(rows):
    return [pytest.param(SOURCE.in_ub(code), *rest, id=code) for code, *rest in rows]


@pytest.mark.parametrize(("snippet", "kind", "words"), with_snippets(FAULTS))
def test_faults(snippet, kind, words):
    finding = snippet.fault()
    assert finding.kind is kind
    assert words in finding.message


@pytest.mark.parametrize(("snippet", "kind", "words"), with_snippets(WARNINGS))
def test_warnings(snippet, kind, words):
    warnings = snippet.launch(snippet.arrays()).warnings
    assert any(each.kind is kind and words in each.message for each in warnings)
