"""A trace's numbers: one row for each executed instruction."""

from typing import NamedTuple

from npusim.base.dtypes import Array
from npusim.trace.header import Header

NO_ROW = -1


class Columns(NamedTuple):
    """Each core's rows are adjacent and in program order. Times are in cycles from the launch.

    The scalar unit is free after the previous row's `issue`, or its `release` if it ran on S.

    issue       max(scalar unit free + issue_cycles, release[held_by])
    start       max(issue, release of the previous row on the pipe)
    release     When the pipe can go on. Work: start + cycles + contention for shared memory.
                A set: start. A wait or a barrier: max(start, end[waited_for]).
                The wait for a unit flag ends sooner, by the time that the two pipes overlap.
    end         When the result is complete. Work: release + latency, and no sooner than the
                pipe's earlier work. A set: max(start, end[waited_for]) + latency.
    waited_for  For a wait, its set. For a set or a barrier, the last work before it. Else NO_ROW.
    held_by     The row that had to leave a full queue before this one could enter, or NO_ROW.
    address     Of the operand in global memory, if there is one.
    hit_bytes   How much of a load L2 held.
    """

    core: Array
    operation: Array
    site: Array
    address: Array
    issue: Array
    start: Array
    release: Array
    end: Array
    waited_for: Array
    held_by: Array
    hit_bytes: Array


class Tables(NamedTuple):
    """All that a trace stores."""

    header: Header
    columns: Columns
    leases: Array
