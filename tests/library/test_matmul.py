import numpy as np
import pytest
from support import FAMILIES, fault_of, on_one_core

from npusim import library

BASES = {"base_m": 32, "base_n": 16, "base_k": 16}


def matrices(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(np.float16) for shape in shapes]


@pytest.mark.parametrize("soc", FAMILIES)
def test_unlike_products_and_calls_follow_each_other_beside_a_kernels_own_buffers(soc):
    def body(core, y, z, w, a, b, bias):
        own = core.buffer("own", a.shape, a.dtype, "L1")
        core.copy(own, a)
        library.matmul(core, [(y, a, b, bias), (z, b.T, a.T)], **BASES, steps_a=2)
        library.matmul(core, [(w, a[:, 7:], b[7:])], **BASES, buffers=1)

    y, z, w, left, right, bias = matrices((40, 30), (30, 40), (40, 30), (40, 50), (50, 30), 30)
    assert not on_one_core(body, [y, z, w, left, right, bias], soc, "cube").warnings
    np.testing.assert_array_equal(y, left @ right + bias)
    np.testing.assert_array_equal(z, (left @ right).T)
    np.testing.assert_array_equal(w, left[:, 7:] @ right[7:])


@pytest.mark.parametrize(
    ("products", "options", "text"),
    [
        (lambda y, a: (y, a, a), {}, "pass a list"),
        (lambda y, a: [(y, a, a[:5])], {}, "cannot compute"),
        (lambda y, a: [(y, a[:, :0], a[:0])], {}, "k above 0"),
        (lambda y, a: [(y, a, a, a[0, :3])], {}, "cannot compute"),
        (lambda y, a: [(y[:8], a[::2, ::2], a[:8])], {}, "contiguous rows or columns"),
        (lambda y, a: [(y, a, a)], {"base_k": 24}, "base_k must be a positive multiple of 16"),
        (lambda y, a: [(y, a, a)], {"steps_a": 9999}, "does not fit in L1"),
    ],
)
def test_misuse(products, options, text):
    def body(core, y, a):
        library.matmul(core, products(y, a), **BASES | options)

    assert text in str(fault_of(body, matrices((16, 16), (16, 16)), kind="cube"))


def test_a_vector_core_is_refused():
    assert "cube" in fault_of(lambda core: library.matmul(core, [], **BASES)).fix
