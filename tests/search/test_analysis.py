from npusim.hardware.accuracy import TIE_MARGIN
from npusim.search import analysis
from npusim.search.records import Exploration, Trial


def trial(cycles, nbytes=0, cores=1, **tiling):
    return Trial(tiling, cycles, cycles / 1000, cores, {"UB": nbytes, "L1": nbytes}, "V", 50, 9)


TRIALS = [
    trial(100, 40, 8, tile=64, way="a", pad=0),
    trial(110, 50, 4, tile=64, way="b", pad=0),
    trial(150, 10, 8, tile=16, way="b", pad=0),
    trial(180, 20, 2, tile=32, way="a", pad=0),
    trial(900, 10, 2, tile=16, way="a", pad=0),
]


def test_a_parameter_is_judged_by_trials_that_differ_in_it_alone():
    assert analysis.influences(TRIALS) == [("tile", 64, 16, 8, 0), ("way", "b", "a", 5, 0)]


def test_a_parameter_that_does_nothing_is_not_blamed_for_its_company():
    trials = [trial(100, tile=64, idle=0), trial(100, tile=64, idle=1), trial(300, tile=8, idle=2)]
    assert analysis.influences(trials) == [("tile", 64, 8, 2, 1), ("idle", 0, 1, 0, 0)]


def test_trade_offs_drop_what_is_both_slower_and_no_cheaper():
    assert [each.cycles for each in analysis.trade_off(TRIALS, "buffer_bytes")] == [100, 150]
    assert [each.cycles for each in analysis.trade_off(TRIALS, "cores")] == [100, 110, 180]


def test_cells_of_a_heat_map():
    assert analysis.bands(TRIALS, "tile", 8) == [[16], [32], [64]]
    assert analysis.bands(TRIALS, "tile", 2) == [[16], [32, 64]]
    assert analysis.fastest_with(TRIALS, {"tile": [16, 32], "way": ["a"]}).cycles == 180
    assert analysis.fastest_with(TRIALS, {"tile": [32], "way": ["b"]}) is None


def test_a_gap_below_the_margin_is_a_tie():
    trials = [trial(round(1e6 * (1 + share * TIE_MARGIN))) for share in (0, 0.99, 1.01)]
    found = Exploration(trials, None, [], [], 3, {}, "Op", None, 0)
    assert list(map(found.is_tie, trials)) == [True, True, False]
