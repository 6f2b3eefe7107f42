"""A negative index counts from the end, unless it comes from data."""

import numpy as np
import pytest
from support import fault_of, on_one_core

ROWS = np.arange(32, dtype="float32").reshape(4, 8)


def with_id(use, value, dtype="int32"):
    def body(core, ids, x):
        use(core, x, core.get(ids, 0))

    return body, [np.array([value], dtype), ROWS]


@pytest.mark.parametrize(
    ("use", "value", "index"),
    [
        (lambda core, x, n: x[n], -1, -1),
        (lambda core, x, n: x[n - 1], 0, -1),
        (lambda core, x, n: x[n : n + 1], -2, -2),
        (lambda core, x, n: x[:n], -2, -2),
        (lambda core, x, n: x[-1, n:], -3, -3),
        (lambda core, x, n: x[n, :-1], -3, -3),
        (lambda core, x, n: x[slice(n, None, 2)], -3, -3),
        (lambda core, x, n: x[n.astype("int64") * 2], -1, -2),
        (lambda core, x, n: x.reshape(-1)[n * 4 :], 2**30 - 2, -8),
        (lambda core, x, n: core.get(x, n), -5, -5),
        (lambda core, x, n: core.get(x, (0, n)), -5, -5),
        (lambda core, x, n: core.set(x, n, -1), -5, -5),
    ],
)
def test_a_negative_index_from_data_is_out_of_range(use, value, index):
    finding = fault_of(*with_id(use, value))
    assert (finding.kind, finding.buffer, finding.elements) == ("range", "x", (index, index))
    assert "comes from data" in finding.message


def test_a_negative_index_from_a_float_is_out_of_range():
    assert fault_of(*with_id(lambda _, x, f: x[f.astype("int64")], -1.5, "float32")).kind == "range"


def test_an_index_written_with_a_minus_sign_counts_from_the_end():
    seen = []

    def use(core, x, n):
        seen.extend([core.get(x, -1), core.get(x[-n], 0), core.get(x, (-1, -n))])
        seen.extend([core.get(x[-2 * n :, :-1], index=-1), core.get(x[-n - 1], 0)])

    on_one_core(*with_id(use, 2))
    assert seen == [31, 16, 30, 30, 8]


def test_a_host_integer_counts_from_the_end():
    seen = []

    def body(core, x, *, row):
        seen.append(core.get(x[row], 0))
        seen.append(core.get(x[row], 1))

    on_one_core(body, [ROWS], params={"row": np.int64(-1)})
    assert seen == [24, 25]
