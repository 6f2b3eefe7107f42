"""Times a sample with L2 as the whole run would have it.

A sample misleads in two ways. It may end before L2 has filled, and it misses data that the rounds
left out would have fetched. So it is timed again with a smaller L2, or with that data present.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from npusim.base.dtypes import Array
from npusim.hardware import Chip
from npusim.hardware.l2 import usable_bytes
from npusim.hardware.residency import EMPTY, Residency
from npusim.hardware.what_if import Start
from npusim.isa.instruction import Mode
from npusim.isa.views import Buffer
from npusim.runtime.projecting import Sample
from npusim.trace.building import Times

SETTLING_SHARE = 0.75  # L2 must be full this far into a sample's warm-up.
NEGLIGIBLE_SHARE = 0.01  # Of all bytes that pass through L2.


class Timing(NamedTuple):
    """The whole run's cycles, and how far they may be off. `start` and `times` are a sample's."""

    cycles: float
    doubt: float
    unlikeness: float
    balance: float
    start: Start
    times: Times

    def mixed(self, other: "Timing", share: float, doubtful_share: float) -> "Timing":
        """With a `share` of the other. Some of the gap between the two is in doubt."""
        gap = other.cycles - self.cycles
        doubt = self.doubt + share * (other.doubt - self.doubt) + doubtful_share * abs(gap)
        larger = other if share > 1 / 2 else self
        return larger._replace(cycles=self.cycles + share * gap, doubt=doubt)


def _with_l2(start: Start, factor: float) -> Start:
    """An empty one of another size."""
    soc = start.program.soc
    assert soc.l2
    scaled = structs.replace(
        soc, l2=structs.replace(soc.l2, bytes=math.ceil(soc.l2.bytes * factor))
    )
    return Start(replace(start.program, soc=scaled), EMPTY, (), False)


class Settling:
    """Bytes are by tensor, and of the whole run."""

    def __init__(self, sample: Sample, is_cold: bool) -> None:
        self._sample, self._is_cold = sample, is_cold
        program = sample.program
        self._capacity = usable_bytes(program.soc)
        self._tensors = list(dict.fromkeys(x.gm.buffer for x in program.instructions if x.gm))
        table = [
            (
                each.transfer.nbytes,
                use.footprint.span_bytes,
                self._tensors.index(use.buffer),
                use.mode is Mode.READ,
            )
            if (use := each.gm) and each.transfer and each.transfer.uses_l2 and self._capacity
            else (0, 0, 0, False)
            for each in program.instructions
        ]
        nbytes, span_bytes, tensor, is_load = np.array(table, np.int64).T
        self._rows = np.flatnonzero(nbytes[program.instruction])
        numbers = program.instruction[self._rows]
        self._nbytes, self._tensor = nbytes[numbers], tensor[numbers]
        self._is_load = is_load[numbers] != 0
        self._sizes = sizes = np.array([each.nbytes for each in self._tensors])
        self._moved = self._total(self._nbytes)
        self._loaded = self._total(self._nbytes * self._is_load)
        self._touched = np.minimum(sizes, self._moved)
        # The sample has the first and last rounds, so it may well span all that the run touches.
        low, high = np.full(len(sizes), np.inf), np.zeros(len(sizes))
        np.minimum.at(low, self._tensor, program.argument[self._rows])
        np.maximum.at(high, self._tensor, program.argument[self._rows] + span_bytes[numbers])
        self._spanned = np.maximum(high - low, 0)
        self.filled_share = 1.0
        """How much of L2 the sample fills before its pace is taken, if the whole run fills it."""

    def timing(self, start: Start) -> Timing:
        footprint, capacity = self._touched.sum(), self._capacity
        if not footprint:
            return self._timed(start)
        taken = np.where([each in start.warm for each in self._tensors], self._sizes, self._touched)
        if taken.sum() + start.resident.piece_bytes().sum() <= capacity:
            return self._with_reuse(self._timed(start), keeps_all=True)
        return self._overflowing(start, footprint)

    def _overflowing(self, start: Start, footprint: float) -> Timing:
        resident, capacity = start.resident, self._capacity
        for each in start.warm:  # Not just the parts that the sample loads.
            resident = resident.loaded(each.address, each.nbytes, capacity)
        first = self._timed(start._replace(resident=resident, warm=()))
        warm_up_intake, intake = self._intake(first.times)
        filled = self.filled_share = SETTLING_SHARE * warm_up_intake / capacity
        if self._hits_across_gaps(first.times):  # What was left out might have evicted that data.
            share = min(filled, self._nbytes.sum() / self._moved.sum())
            return first.mixed(self._timed(_with_l2(start, share)), 1 / 2, 1 / 2)
        if filled >= 1:
            return first
        full = self._timed(_with_l2(start, filled))
        if self._needless_misses(full.times, self._spanned).any():
            return self._with_reuse(first, keeps_all=False).mixed(full, 1 / 2, 1 / 2)
        roomy = first
        if intake > capacity:
            roomy = self._timed(_with_l2(start, 1 + intake / capacity)._replace(resident=resident))
        # Rounds and cores may share what they load, and what hits takes no more room.
        footprint = min(
            footprint, self._total(self._nbytes - roomy.times.hit_bytes[self._rows]).sum()
        )
        # Each byte passes once, so the run has the one pace until L2 is full, and then the other.
        before = min(1, capacity * (1 - filled) / max(1, footprint - capacity * filled))
        # That holds as far as the cores keep in step, in one loop, and L2 starts empty.
        unsure = 1 if len(resident.dirty) or self._sample.has_phases else 1 - roomy.balance
        return roomy.mixed(full, 1 - before, before * unsure)

    def residency(self, before: Residency) -> Residency:
        """About what the whole run leaves in L2: all that it touched, or a share of each tensor."""
        share = min(1, self._capacity / max(1, self._touched.sum()))
        for tensor, touched, is_stored in zip(
            self._tensors, self._touched, self._moved > self._loaded, strict=True
        ):
            if nbytes := int(touched * share):
                address = tensor.address + (tensor.nbytes - nbytes) * (share < 1)
                before = before.loaded(address, nbytes, self._capacity, bool(is_stored))
        return before

    def _timed(self, start: Start, also_warm: Collection[Buffer] = ()) -> Timing:
        start = start._replace(warm=[*start.warm, *also_warm])
        times = Chip(*start).run(self._is_cold)
        return Timing(*self._sample.project(times), start, times)

    def _intake(self, times: Times) -> tuple[int, int]:
        """What a sample brings into L2 before the rounds that give its pace, and in all."""
        order = np.argsort(times.start[self._rows])
        rows, nbytes = self._rows[order], self._nbytes[order]
        intake = (nbytes - times.hit_bytes[rows]).cumsum()
        stood_for = (nbytes * (self._sample.weight[rows] - 1)).cumsum()
        return intake[stood_for.searchsorted(NEGLIGIBLE_SHARE * stood_for[-1])], intake[-1]

    def _total(self, nbytes: Array) -> Array:
        weights = nbytes * self._sample.weight[self._rows]
        return np.bincount(self._tensor, weights, len(self._tensors))

    def _with_reuse(self, timing: Timing, keeps_all: bool) -> Timing:
        """The same, if no byte were fetched twice, nor fetched after it was stored."""
        surely, needless = (
            self._needless_misses(timing.times, n) for n in (self._sizes, self._spanned)
        )
        scratch = (needless > 0) & self._is_stored_first(timing.times)
        if keeps_all and scratch.any():
            timing, needless = self._timed(timing.start, self._among(scratch)), needless * ~scratch
        if not needless.any():
            return timing
        chosen = needless > 0
        least, most = (
            x[chosen].sum() / self._misses(timing.times)[chosen].sum() for x in (surely, needless)
        )
        warm, share = self._timed(timing.start, self._among(chosen)), (least + most) / 2
        return timing.mixed(warm, share, max(min(share, 1 - share), most - share))

    def _among(self, chosen: Array) -> list[Buffer]:
        return [self._tensors[at] for at in np.flatnonzero(chosen)]

    def _misses(self, times: Times) -> Array:
        return self._total((self._nbytes - times.hit_bytes[self._rows]) * self._is_load)

    def _needless_misses(self, times: Times, distinct_bytes: Array) -> Array:
        first_loads = np.minimum(distinct_bytes, self._loaded) * ~self._is_stored_first(times)
        excess = self._misses(times) - first_loads
        needless: Array = excess * (excess > NEGLIGIBLE_SHARE * self._moved.sum())
        return needless

    def _hits_across_gaps(self, times: Times) -> bool:
        """Whether loads hit what was last used on the other side of a gap."""
        program, rows, gaps = self._sample.program, self._rows, self._sample.gap_rows
        firsts = np.array([block.rows.start for block in program.blocks])
        gaps_before = gaps.searchsorted(rows, "right")
        gaps_before -= gaps.searchsorted(firsts[firsts.searchsorted(rows, "right") - 1])
        order = np.lexsort((times.start[rows], program.argument[rows]))
        crosses = (np.diff(program.argument[rows[order]]) == 0) & (np.diff(gaps_before[order]) != 0)
        later = rows[order[1:][crosses]]
        hit_bytes = times.hit_bytes[later] @ self._sample.weight[later]
        return bool(hit_bytes > NEGLIGIBLE_SHARE * self._moved.sum())

    def _is_stored_first(self, times: Times) -> Array:
        order = np.argsort(times.start[self._rows])
        tensors, first = np.unique(self._tensor[order], return_index=True)
        found = np.zeros(len(self._tensors), np.bool_)
        found[tensors] = ~self._is_load[order[first]]
        return found
