import itertools

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from npusim.isa.views import Buffer, Footprint
from npusim.program.global_memory import GlobalTensor, Output
from npusim.soc import Memory

NBYTES = 1024
FOOTPRINTS = [
    *(Footprint(nbytes) for nbytes in (1, 127, 128, 511, 512, 1023)),
    Footprint(128, ((4, 256),)),
    Footprint(256, ((2, 512),)),
]


@st.composite
def stores(draw):
    footprint = draw(st.sampled_from(FOOTPRINTS))
    last = NBYTES - footprint.span_bytes
    return min(draw(st.sampled_from([0, 1, 128, 256, 512, 513, last])), last), footprint


@given(st.lists(stores(), max_size=8))
@example([(128, FOOTPRINTS[-2]), (0, FOOTPRINTS[-2])])
@example([(0, Footprint(1023)), (0, Footprint(128))])
@example([(1, Footprint(1023)), (512, Footprint(512))])
@example([(0, Footprint(512)), (0, Footprint(511)), (513, Footprint(511))])
def test_an_output_is_undefined_exactly_where_no_store_reached(made):
    tensor = GlobalTensor(Buffer("y", Memory.GM, 0, NBYTES), Output(NBYTES, "uint8"), True)
    unwritten = set(range(NBYTES))
    for offset, footprint in made:
        tensor.define(offset, footprint)
        for start, at in itertools.product(footprint.offsets(), range(footprint.burst_bytes)):
            unwritten.discard(offset + start + at)
    if all(footprint.burst_bytes >= 128 for _, footprint in made):
        assert tensor.is_covered() == (not unwritten)
    assert not (unwritten and tensor.is_covered())
    assert np.flatnonzero(tensor.shadow()).tolist() == sorted(unwritten)
