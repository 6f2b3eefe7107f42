"""The debugging aids, on Ascend C."""

import numpy as np
import pytest
from snippets import Snippets, marks_of
from support import cli

import npusim

SOURCE = Snippets()
RACY = """DataCopy(x, yg, 64); // load
{}
Abs(z, x, 64); // use"""
PRINTS = {
    text: SOURCE.in_ub(RACY.format(text))
    for text in (
        "",
        "DumpTensor(x, 0, 8);",
        'printf("%f\\n", x.GetValue(0));',
        'if (GetBlockIdx() == 0) AscendC::printf("%f\\n", x(0));',
        '::AscendC::printf("%f\\n", x(0));',
        'namespace AC = AscendC; AC::printf("%f\\n", x(0));',
        'GetBlockIdx() < 0 ? (void)0 : (void)printf("%f\\n", x(0));',
        'PRINTF("%f\\n", static_cast<float>(x.GetValue(0)));',
    )
}
POINTED = """Adds(x, x, 1.0f, 64); // load
auto* p = (volatile __ubuf__ float*)x.GetPhyAddr(); // use
{}
Duplicate(z, (float)*p, 8);"""
AROUND_POINTER = [
    SOURCE.in_ub(POINTED.format(text))
    for text in ("", "DumpTensor(y, 0, 8);", 'printf("%f\\n", y.GetValue(0));')
]
ROOT = SOURCE.in_ub("Abs(y, x, 64);\nSqrt(y, y, 64);\nSqrt(z, x, 64); // root")
REGISTERS = SOURCE.in_ub(
    """auto *zp = (float*)z.GetPhyAddr(), *xp = (float*)x.GetPhyAddr();
__VEC_SCOPE__ {
Reg::RegTensor<float> a, b; auto all = Reg::CreateMask<float>();
Reg::LoadAlign(a, xp); Reg::Abs(b, a, all); Reg::Sqrt(b, b, all);
Reg::Sqrt(a, a, all); // root
Reg::Add(a, a, b, all); Reg::StoreAlign(zp, a, all);
}"""
)


@pytest.mark.parametrize("text", [*PRINTS][1:])
def test_a_print_shows_the_value_and_hides_no_race(text, capfd):
    plain, printing = (
        PRINTS[each].launch(PRINTS[each].arrays(y=[12.5]), "950", check="warn")
        for each in ("", text)
    )
    assert "12.5" in capfd.readouterr().out
    assert [marks_of(each) for each in printing.findings] == [["load", "use"]]
    assert printing.cycles == plain.cycles


@pytest.mark.parametrize("snippet", AROUND_POINTER, ids=["plain", "dump", "print"])
def test_a_print_hides_no_race_of_a_raw_pointer(snippet):
    run = snippet.launch(snippet.arrays(), check="warn", auto_sync=False)
    assert ["load", "use"] in [marks_of(each) for each in run.findings]


@pytest.mark.parametrize("snippet", [ROOT, REGISTERS], ids=["call", "register function"])
def test_a_trap_cites_the_line(snippet):
    x = np.ones(64)
    snippet.launch(snippet.arrays(x=x), "950", trap="both")
    x[9], x[3] = -1, np.nan  # One that is given excuses only its own lane.
    with pytest.raises(npusim.KernelError, match="sqrt makes a NaN") as caught:
        snippet.launch(snippet.arrays(x=x), "950", trap="nan")
    assert marks_of(caught.value.findings[0]) == ["root"]


@pytest.mark.parametrize("snippet", [ROOT, REGISTERS], ids=["call", "register function"])
def test_an_origin_follows_one_lane(snippet):
    origin = snippet.launch(snippet.arrays(x=np.ones(64)), "950").origin("z", 9)
    assert {name: at.tolist() for name, at in origin.inputs.items()} == {"x": [9]}
    assert [step.tensor for step in origin] == ["z", None, "x"]
    assert origin[0].location.source == "DataCopy(zg, z, z.GetSize());"
    assert "switch (which)" in origin[0].location.callers[0].source


def test_exec_takes_a_trap(tmp_path, capfd):
    (tmp_path / "huge.asc").write_text("""#include "kernel_operator.h"
__global__ __vector__ void huge() {
  auto t = AscendC::LocalMemAllocator<>().Alloc<half>(128);
  AscendC::Duplicate(t, half(60000), 128);
  AscendC::Add(t, t, t, 128);
}
int main() { printf("start\\n"); huge<<<1, nullptr, nullptr>>>(); }
""")
    status, output, errors = cli(
        capfd, "exec", tmp_path / "huge.asc", "--soc", "950", "--trap", "inf"
    )
    assert (status, output) == (1, "start\n")
    assert "add makes an infinity" in errors
    assert "huge.asc:5" in errors
