import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import fault_of, on_one_core

from npusim import TensorSpec


def assert_same_view(tensor, view, base):
    assert (tensor.shape, tensor.size, tensor.dtype) == (view.shape, view.size, view.dtype)
    if view.size:
        assert tensor.address == view.ctypes.data - base.ctypes.data
        moving = [axis for axis, length in enumerate(view.shape) if length > 1]
        assert [tensor.strides[at] for at in moving] == [view.strides[at] for at in moving]


@settings(max_examples=150)
@given(arrays.basic_indices((4, 5, 6), allow_newaxis=True))
def test_indexing_is_numpys(index):
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(
        slice(p.stop, p.start, -p.step) if isinstance(p, slice) and (p.step or 1) < 0 else p
        for p in parts
    )
    base, seen = np.zeros((4, 5, 6), np.float32), []
    on_one_core(lambda core, x: seen.append(x[parts[0] if len(parts) == 1 else parts]), [base])
    assert_same_view(seen[0], base[parts if ... in parts else (*parts, ...)], base)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(-1),
        lambda x: x.reshape((2, 12)),
        lambda x: x[1:3].reshape(3, 2, 2),
        lambda x: x[:, :4].reshape(4, 2, 2),
        lambda x: x[1].view("uint8"),
        lambda x: x[:, 2:].view(np.int64),
        lambda x: x[1:].T,
        lambda x: x.reshape(2, 2, 6).swapaxes(0, -1),
        lambda x: x[2:99],
    ],
)
def test_views_are_numpys(view):
    base, seen = np.zeros((4, 6), np.float32), []
    on_one_core(lambda core, x: seen.append(view(x)), [base])
    assert_same_view(seen[0], view(base), base)


@pytest.mark.parametrize(
    ("view", "kind", "message"),
    [
        (lambda x: x[4], "range", "index 4 is outside 'x' float32[4, 6]"),
        (lambda x: x[0, 0, 0], "range", "got 3 indices"),
        (lambda x: x[[0, 1]], "operand", "gather"),
        (lambda x: x[::-1], "operand", "backwards"),
        (lambda x: x[:, :4].reshape(-1), "operand", "cannot view"),
        (lambda x: x[:, 1:3].view("int64"), "alignment", "must start on 8 B"),
        (lambda x: x.broadcast_to((4, 7)), "operand", "cannot broadcast"),
        (lambda x: x[0, 0] == 0, "operand", "read an element with core.get"),
        (lambda x: 2 * x, "operand", "holds no values"),
        (lambda x: np.exp(x), "operand", "holds no values"),
        (lambda x: x.__setitem__(0, 1), "operand", "only an instruction"),
    ],
)
def test_bad_views(view, kind, message):
    finding = fault_of(lambda core, x: view(x), [TensorSpec((4, 6), "float32")])
    assert finding.kind == kind
    assert message in str(finding)


@given(st.integers(0, 100_000), st.integers(1, 5000), st.integers(1, 9))
def test_tiles_cover_the_range_once_in_even_shares(total, tile, cores):
    shares = []
    on_one_core(lambda core: shares.append(list(core.tiles(total, tile))), cores=cores)
    parts = [part for share in shares for part in share]
    assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), total]
    assert all(0 < part.stop - part.start <= tile for part in parts)
    sizes = [sum(part.stop - part.start for part in share) for share in shares]
    assert max(sizes) - min(sizes) < 2 * min(tile, 256)
