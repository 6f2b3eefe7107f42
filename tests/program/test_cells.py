import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.isa.views import Footprint
from npusim.program.cells import partition

LOOPS = st.sampled_from([(), ((3, 16),), ((5, 16),), ((2, 16),), ((4, 9),), ((2, 40), (2, 12))])
ACCESSES = st.tuples(
    st.integers(0, 1), st.integers(0, 70), st.builds(Footprint, st.integers(1, 8), LOOPS)
)


@settings(max_examples=300)
@given(st.lists(ACCESSES, max_size=7))
def test_cells_give_the_exact_overlap_of_any_two_accesses(accesses):
    space, start = (np.array([each[at] for each in accesses], np.int64) for at in (0, 1))
    cells = partition(space, start, np.arange(len(accesses)), [each[2] for each in accesses])
    as_cells = [set(cells.members[cells.bounds[r] : cells.bounds[r + 1]]) for r in cells.region]
    as_bytes = []
    for where, first, (burst_bytes, loops) in accesses:
        offsets = range(first, first + burst_bytes)
        for count, stride in loops:
            offsets = [offset + step * stride for offset in offsets for step in range(count)]
        as_bytes.append({(where, offset) for offset in offsets})
    for a, b in np.ndindex(len(accesses), len(accesses)):
        shared_bytes = sum(cells.nbytes[cell] for cell in as_cells[a] & as_cells[b])
        assert shared_bytes == len(as_bytes[a] & as_bytes[b])
