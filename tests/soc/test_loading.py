import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import add

import npusim
from npusim import ConfigError, load_soc
from npusim.soc import part_names
from npusim.soc.loading import figures_of

PARTS = {  # Cube cores, vector cores, physical UB in KiB.
    "Ascend910B1": (24, 48, 192),
    "Ascend910B2": (24, 48, 192),
    "Ascend910B3": (20, 40, 192),
    "Ascend910B4": (20, 40, 192),
    "Ascend910_9391": (24, 48, 192),
    "Ascend950PR_9589": (32, 64, 256),
    "Ascend950PR_957b": (28, 56, 256),
    "Ascend950DT_9581": (32, 64, 256),
    "KirinX90": (1, 1, 128),
    "Kirin9030": (1, 1, 128),
}
MINE = 'extends = "910b"\nclock_mhz = 2000\n\n[memories.UB]\nbytes = 262_144  # larger\n'


def chip_file(tmp_path, content, name="mine.toml"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("name", PARTS)
def test_parts_have_the_vendors_sizes_and_an_origin_for_every_figure(name):
    soc = load_soc(name.upper())
    assert soc.name == name
    assert (soc.cores.cube, soc.cores.vector, soc.memories["UB"].bytes // 1024) == PARTS[name]
    labels = {"name", "family", "aliases", "caveat"}
    unlabelled = {key for key, origin in soc.origins.items() if origin.basis == "user"}
    assert unlabelled <= labels
    assert load_soc(soc.family).family == soc.family


def test_every_part_is_listed():
    assert set(part_names()) == set(PARTS)


@pytest.mark.parametrize(
    ("names", "part"),
    [
        ("910b ascend910b 910B1", "Ascend910B1"),
        ("ascend910_93", "Ascend910_9391"),
        ("950 ascend950 Ascend950PR", "Ascend950PR_9589"),
        ("ascend950dt", "Ascend950DT_9581"),
        ("kirin KIRIN", "KirinX90"),
    ],
)
def test_short_names(names, part):
    assert {load_soc(name).name for name in names.split()} == {part}


@pytest.mark.parametrize("name", ["KirinX90", "Kirin9030"])
def test_kirin_has_only_assumed_timing_and_lacks_bfloat16_and_atomics(name):
    soc = load_soc(name)
    words = ("cycle", "_us", "per_s", "mhz", "factor", "overhead")
    timing = [origin for key, origin in soc.origins.items() if any(w in key for w in words)]
    assert len(timing) > 50
    assert {origin.basis for origin in timing} == {"assumed"}
    assert "assumed" in soc.caveat
    assert not soc.supports("duplicate", "bfloat16")
    assert not soc.cast_modes("float32", "bfloat16")
    assert not soc.gm.atomic_dtypes
    assert soc.vector.ops.keys() == load_soc("910b").vector.ops.keys()


@pytest.mark.parametrize(
    "content",
    [MINE, MINE.replace("\n", "\r\n"), "\ufeff" + MINE, MINE.replace("2000", '"2000"')],
    ids=["clean", "crlf", "bom", "quoted"],
)
def test_a_users_file_extends_a_chip(tmp_path, content):
    soc = load_soc(chip_file(tmp_path, content))
    assert (soc.name, soc.family, soc.clock_mhz) == ("mine", "ascend910b", 2000)
    assert soc.capacity_bytes("UB") == 262_144 - 8192
    assert soc.origins["clock_mhz"].basis == "user"
    assert soc.origins["cores.vector"].basis == "vendor"
    assert soc.aliases == ()


def test_a_file_of_format_1_stays_readable():
    soc = load_soc(Path(__file__).with_name("format-1.toml"))
    assert (soc.name, soc.cores.vector, soc.l2) == ("Sample", 8, None)
    assert soc.origins["gm.tb_per_s"].source == "a guess"
    assert soc.supports("add", "bfloat16")
    assert npusim.launch(add, [npusim.TensorSpec(4096, "bfloat16")] * 3, soc=soc).cycles > 0


def test_extends_is_relative_to_the_file(tmp_path):
    chip_file(tmp_path, MINE, "base.toml")
    soc = load_soc(chip_file(tmp_path, 'extends = "base.toml"\ncores.vector = 4'))
    assert (soc.clock_mhz, soc.cores.vector) == (2000, 4)


def test_overrides_leave_the_shipped_chip_alone():
    assert load_soc("950", {"cores.vector": 8, "l2": False}).cores.vector == 8
    assert load_soc("950").cores.vector == 64
    assert load_soc(load_soc("950"), {"l2": False}).l2 is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clock_mzh = 5", "unknown key clock_mzh; did you mean clock_mhz"),
        ("memories.ub.bytes = 5", "did you mean memories.UB"),
        ("memories.UB.byts = 5", "did you mean memories.UB.bytes"),
        ("vector.ops.sqr.repeat_cycles = 5", "vector.ops.sqr.dtypes is missing; did you mean sqrt"),
        ("vector.ops.gahter = false", "did you mean gather"),
        ("paths.GM_UB.pipe = 'V'", "must be a pipe that copies"),
        ("memories.UB.bytes = -1", "memories.UB.bytes = -1: Expected `int` >= 1"),
        ("memories.UB.bytes = 4096", "leaves nothing beside its reserved_bytes"),
        ("memories.UB.bytes = 1_000_000_000", "NPUSIM_MAX_CHIP_BUFFER_BYTES"),
        ("cores.vector = 1_000_000", "NPUSIM_MAX_CHIP_CORES"),
        ("clock_mhz = nan", "clock_mhz = nan"),
        ("clock_mhz = 1,850", "not valid TOML"),
        ("clock_mhz =\xa05", "'clock_mhz =\\xa05'"),
        ("cores = 4", "cores is a table"),
        ("vector.ops.add.dtypes = ['flaot16']", "did you mean float16"),
        ("clock_mhz = { value = 5, origin = 'rumour' }", "origin 'rumour'"),
        ("format = 2", "format is 2, but this npusim reads 1"),
    ],
)
def test_bad_keys_and_values_are_named(tmp_path, line, message):
    with pytest.raises(ConfigError, match=r"mine\.toml") as caught:
        load_soc(chip_file(tmp_path, f'extends = "910b"\n{line}'))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('extends = "mine.toml"', "cycle"),
        ('extends = "910c"', "unknown chip '910c'"),
        ('extends = "gone.toml"', "cannot read"),
        ("clock_mhz = 5", 'extends = "910b"'),
        (MINE.encode("utf-16"), "save it as UTF-8"),
        ("#" * (2 << 20), "too large"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused(tmp_path, content, message):
    with pytest.raises(ConfigError, match=message):
        load_soc(chip_file(tmp_path, content))


KEYS = sorted(figures_of(load_soc("950")))
VALUES = st.sampled_from(
    ["0", "1", "-1", "33", "0.5", "1e30", "inf", "true", "false", '""', '"V"', "[]", "[1]", "{}"]
)


@settings(max_examples=150)
@given(st.sampled_from(KEYS), st.integers(0, 2), VALUES, st.sampled_from(["", "", "", "\0", "["]))
def test_any_edit_gives_a_working_chip_or_an_error(tmp_path, key, depth, value, noise):
    line = f"{key.rsplit('.', depth)[0]} = {value}{noise}"
    try:
        soc = load_soc(chip_file(tmp_path, f'extends = "950"\n{line}'))
        run = npusim.launch(add, [npusim.TensorSpec(512, "float16")] * 3, soc=soc, cores=2)
    except npusim.NpuSimError:
        return
    assert tomllib.loads(line)
    assert run.cycles > 0
