import os
from contextlib import closing

from npusim.base.processes import ProcessPool


def test_a_call_that_kills_its_process_costs_only_its_own_result():
    def square(number):
        return os._exit(1) if number == 3 else number * number

    with closing(ProcessPool(2)) as pool:
        results = list(pool.run(square, {number: (number,) for number in range(6)}))
    assert sorted(results) == [(0, 0), (1, 1), (2, 4), (3, None), (4, 16), (5, 25)]
