"""`trap=` and `--trap`."""

import numpy as np
import pytest
from support import cli, fault_of, in_ub, lines_of, on_one_core

import npusim
from npusim import library


def inputs(*special, dtype="float32"):
    x = np.ones(64, dtype)
    x[5 : 5 + len(special)] = special
    return x


def trapped(body, x, trap):
    with pytest.raises(npusim.KernelError) as caught:
        in_ub(body, x, x, trap=trap)
    (finding,) = caught.value.findings
    assert finding.kind == "trap"
    return finding


def overflow(core, y, x):
    core.exp(x, x)
    core.sub(y, x, x)


@pytest.mark.parametrize(
    ("trap", "line", "words"),
    [
        ("inf", "core.exp(x, x)", "exp makes an infinity"),
        ("nan", "core.sub(y, x, x)", "sub makes a NaN"),
        *((x, "core.exp(x, x)", "an infinity") for x in ("both", "nan,inf", ("nan", "inf"))),
    ],
)
def test_it_stops_at_the_instruction_that_makes_the_value(trap, line, words):
    finding = trapped(overflow, inputs(20, 1, 30, dtype="float16"), trap)
    assert lines_of(finding) == [line]
    assert words in finding.message
    assert (finding.elements, finding.cores) == ((5, 7), ("vector core 0",))
    assert "in 2 of its 64 float16 results" in str(finding)


def test_values_that_were_given_pass():
    def body(core, y, x):
        core.duplicate(y, -np.inf)
        core.max(y, y, x)

    x = inputs(np.nan, np.inf)
    np.testing.assert_array_equal(in_ub(body, x, x, trap="both"), x)


def test_a_masked_softmax_overflows_beside_its_mask():
    x = inputs(-np.inf, np.inf, 20, dtype="float16")  # e ** 20 is past 65,504.
    finding = trapped(overflow, x, "inf")
    assert (lines_of(finding), finding.elements) == (["core.exp(x, x)"], (7, 7))


def test_a_reduction_is_excused_only_in_the_row_that_was_given_the_value():
    def body(core, y, x):
        core.reduce_sum(y, x)

    x = np.ones((2, 64), "float16")
    x[0, 3] = np.inf
    assert in_ub(body, np.zeros(2, "f2"), x, trap="inf").tolist() == [np.inf, 64]
    x[1] = 2000
    with pytest.raises(npusim.KernelError, match="in 1 of its"):
        in_ub(body, np.zeros(2, "f2"), x, trap="inf")


def test_undefined_lanes_neither_spring_it_nor_disarm_it():
    def body(core, x):
        t = core.buffer("t", 128, "float32")
        core.copy(t[:64], x)
        core.barrier()
        core.sqrt(t, t)  # Garbage is negative.
        core.adds(t, t, -2)
        core.ln(t, t)

    assert lines_of(fault_of(body, [inputs()], trap="nan")) == ["core.ln(t, t)"]


def test_an_atomic_store_can_overflow():
    def body(core, y):
        t = core.buffer("t", 64, "float16")
        core.duplicate(t, 40000)
        core.barrier()
        core.copy(y, t, atomic="add")

    finding = fault_of(body, [inputs(40000, dtype="float16")], trap="inf")
    assert (finding.buffer, finding.elements) == ("y", (5, 5))


def test_a_library_function_answers_only_for_its_result():
    x = inputs(-200, -3)
    y = in_ub(lambda core, y, x: library.sigmoid(core, y, x), x, x, trap="both")
    assert y[5] == 0
    finding = trapped(lambda core, y, x: library.log2(core, y, x), x, "nan")
    assert "library.log2" in finding.locations[0].source


def test_it_changes_nothing_in_a_good_run_and_works_on_a_device():
    x = inputs(0)
    plain, watched = (npusim.run("Add", [x, x], soc="910b", trap=trap) for trap in (None, "both"))
    assert plain.cycles == watched.cycles
    device = npusim.Device("910b")
    with pytest.raises(npusim.KernelError, match="a NaN"):
        device.run("RealDiv", [x, x], trap="nan")

    @npusim.kernel
    def huge(core):
        t = core.buffer("t", 64, "float16")
        core.duplicate(t, 60000)
        core.add(t, t, t)

    with pytest.raises(npusim.KernelError, match="an infinity"):
        device.launch(huge, [], cores=1, trap="inf")


@pytest.mark.parametrize("trap", ["nans", "", True, ["nan", 3]])
def test_another_word_is_refused(trap):
    with pytest.raises(npusim.InputError, match="trap cannot be"):
        on_one_core(lambda core: None, trap=trap)


def test_the_command(capsys):
    zeros = "-i", "x1=float32([1,0])", "-i", "x2=float32([1,0])"
    assert cli(capsys, "run", "RealDiv", *zeros)[0] == 0
    status, _, errors = cli(capsys, "run", "RealDiv", *zeros, "--trap", "nan")
    assert (status, "div makes a NaN" in errors) == (1, True)
    status, _, errors = cli(capsys, "run", "RealDiv", "--trap", "nan", "--timing-only")
    assert (status, "needs values" in errors) == (2, True)


def test_an_overflow_into_a_buffer_that_held_minus_infinity_is_trapped():
    @npusim.kernel
    def overflowing(core, x):
        big, result = (core.buffer(name, 8, "float32") for name in ("big", "result"))
        core.duplicate(big, 100)
        core.duplicate(result, -np.inf)
        core.barrier()
        core.exp(result, big)

    with pytest.raises(npusim.KernelError, match="exp makes an infinity"):
        npusim.launch(overflowing, [np.zeros(1, np.float32)], soc="910b", cores=1, trap="inf")
