"""The named bottleneck is what the experiment finds, and advice tunes the manual's attention."""

import json
import re
from pathlib import Path

import pytest
from support import cli

import npusim
from npusim.hardware.what_if import _quicker_chip

ATTENTION = Path(__file__).parents[2] / "docs" / "examples" / "attention.py"


def report(capsys, op, options):
    (record,) = json.loads(cli(capsys, "run", op, *options.split(), "--json")[1])
    return record


@pytest.mark.parametrize(
    ("op", "options", "bottleneck"),
    [
        ("SplitV", "--soc 910b --cache warm", "launch"),
        ("SplitV", "--soc kirin", "GM bandwidth"),
        ("Gelu", "--soc 910b -i x=4194304:float16", "V"),
        ("Exp", "--soc 950 -i x=8388608:float32", "GM bandwidth"),
        ("Exp", "--soc 910b -i x=8388608:float32 --cache warm", "L2 bandwidth"),
        ("MatMul", "--soc 910b -i x1=2048x2048:float16 -i x2=2048x2048:float16", "MTE2"),
        ("MatMul", "--soc kirin", "M"),
        (ATTENTION, "-t at_once=1", "V start-up"),
        (ATTENTION, "-t at_once=32", "latency"),
    ],
    ids=lambda each: getattr(each, "stem", None),
)
def test_the_bottleneck_tops_the_ranking(capsys, op, options, bottleneck):
    record = report(capsys, op, f"{options} --timing-only --what-if")
    assert record["bottleneck"] == record["what_if"][0]["bottleneck"] == bottleneck


def test_a_doubled_memory_is_the_chip_with_twice_the_rate(capsys):
    options = "--timing-only -i x=65536:float32 -t cores=8 -t tile=4096 -t buffers=2"
    ranking = report(capsys, "Exp", f"{options} --set gm.tb_per_s=0.1 --what-if")["what_if"]
    (doubled,) = [each for each in ranking if each["resource"] == "GM bandwidth"]
    assert doubled["cycles"] == report(capsys, "Exp", f"{options} --set gm.tb_per_s=0.2")["cycles"]


def test_the_ranking_follows_the_report(capsys):
    ranking = cli(capsys, "run", "SplitV", "--cache", "warm", "--what-if")[1].partition("What if")[
        2
    ]
    assert ranking.splitlines()[2].split()[:2] == ["launch", "halved"]


def test_each_step_of_the_attention_saves_what_its_advice_said():
    inputs = [npusim.TensorSpec(n, "float16") for n in ((12288, 64), (128, 64), (128, 64))]
    first, wide, ahead = (
        npusim.run(ATTENTION, inputs, soc="910b", tiling=tiling).trace
        for tiling in ({}, {"at_once": 32}, {"at_once": 32, "ahead": 1})
    )
    for kind, flawed, mended in (
        ("short vector instructions", first, wide),
        ("cores take turns", wide, ahead),
    ):
        (advice,) = flawed.analyse().advice
        assert advice.kind == kind
        assert advice.cycles == pytest.approx(flawed.cycles - mended.cycles, rel=0.25)
    assert ahead.analyse().advice == []
    assert first.cycles > 2 * ahead.cycles


def test_the_attention_page_has_what_the_commands_print(capsys, tmp_path):
    page = (ATTENTION.parents[1] / "attention.md").read_text("utf-8")
    tilings = "", "-t at_once=32", "-t at_once=32 -t ahead=1", "-t at_once=32 -t ahead=2"
    runs = [
        report(capsys, ATTENTION, f"{tiling} --timing-only --trace {tmp_path / str(at)}")
        for at, tiling in enumerate(tilings)
    ]
    assert re.findall(r"([\d.]+) us", page) == [f"{run['time_us']:.1f}" for run in runs]
    savings = [f"{runs[at]['cycles'] - runs[at + 1]['cycles']:,}" for at in range(2)]
    assert re.findall(r"saves ([\d,]+) cycles", page) == savings
    for at, excerpt in enumerate(re.findall(r"```text\n(.*?)```", page, re.DOTALL)):
        shown = " ".join(cli(capsys, "show", tmp_path / str(at))[1].split())
        assert [x for x in excerpt.splitlines() if " ".join(x.split()) not in shown] == []


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_the_tuned_attention_is_right(capsys, soc):
    options = f"--soc {soc} -t at_once=32 -t ahead=1"
    assert report(capsys, ATTENTION, options)["verdict"] == "correct"


def test_only_whole_figures_are_rounded_when_halved():
    soc = npusim.load_soc("950", {"bursts.same_address_cycles": 9, "gm.latency_cycles": 9})
    assert _quicker_chip(soc, "L2 bandwidth").bursts.same_address_cycles == 4.5
    assert _quicker_chip(soc, "latency").gm.latency_cycles == 5
