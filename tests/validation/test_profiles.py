import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import InputError, NpuSimError, TensorSpec, load_soc
from npusim.validation import profiles
from npusim.validation.profiles import parse_profile, read_profile
from npusim.validation.replaying import Skipped

SOC = load_soc("910b")
SHARED = ["Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types"]
OP_SUMMARY = ["OP Type", "Task Type", "Task Duration(us)", *SHARED]
KERNEL_DETAILS = ["Type", "Accelerator Core", "Duration(us)", *SHARED]


def call(op, inputs, outputs, us="2.5", dtype="FLOAT16", to=None, core="AI_CORE", form="ND"):
    """A row as the profilers write it, with its shapes in a second pair of quotes."""

    def each(word, shapes):
        return ";".join([word] * len(shapes.split(";")))

    given = [f'"{inputs}"', each(dtype, inputs), each(form, inputs)]
    return [op, core, us, *given, f'"{outputs}"', each(to or dtype, outputs)]


ADD = call("Add", "64,128;128", "64,128")


def as_text(*rows, header=OP_SUMMARY, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue()


def parsed(*rows, **options):
    return parse_profile(as_text(*rows, **options), SOC, "warm")


@pytest.mark.parametrize("header", [OP_SUMMARY, KERNEL_DETAILS])
def test_both_profilers_are_read(header):
    (row,), skipped = parsed(ADD, header=header)
    assert (row.id, row.op, row.measured_us, row.cache) == ("line 2", "Add", 2.5, "warm")
    assert row.inputs == (TensorSpec((64, 128), "float16"), TensorSpec(128, "float16"))
    assert not skipped


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [("1,234.5", ","), ("1.234,5", ";"), ("1\xa0234,5", ";"), ("1234.5", "\t")],
)
def test_numbers_are_read_as_spreadsheets_write_them(text, delimiter):
    header = [title.replace("(us)", "\uff08us\uff09") for title in OP_SUMMARY]
    (row,), _ = parsed(call("Exp", "8", "8", text), delimiter=delimiter, header=header)
    assert row.measured_us == 1234.5


def test_calls_with_one_problem_give_their_median():
    (row,), _ = parsed(*(call("Exp", "8", "8", us) for us in ("9", "1\t", " 2")))
    assert row.measured_us == 2


@pytest.mark.parametrize(
    ("row", "op", "attrs"),
    [
        (call("Mul", ";", "", dtype="FLOAT"), "Mul", {}),
        (call("Div", "4;", "4"), "RealDiv", {}),
        (call("SoftmaxV2", "4,8", "4,8"), "Softmax", {}),
        (call("Cast", "4", "4", dtype="FLOAT", to="DT_BF16"), "Cast", {"to": "bfloat16"}),
        (
            call("MatMulV3", "48,16;32,48", "16,32"),
            "MatMul",
            {"transpose_x1": True, "transpose_x2": True},
        ),
        (
            call("SplitVD", "2,10", "2,3;2,7"),
            "SplitV",
            {"size_splits": [3, 7], "split_dim": 1, "num_split": 2},
        ),
        (
            call("UpsampleBicubic2dAA", "1,1,8,8", "1,1,4,6"),
            "UpsampleBicubic2dAA",
            {"output_size": [4, 6]},
        ),
    ],
)
def test_operators_and_attributes_are_recovered(row, op, attrs):
    (measurement,), _ = parsed(row)
    assert (measurement.op, measurement.attrs) == (op, attrs)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (call("Conv2D", "4", "4"), "there is no such built-in operator"),
        (call("Exp", "4", "4", core="AI_CPU"), "it ran on the AI CPU"),
        (call("Exp", "4", "4", form="FRACTAL_NZ"), "in a fractal format"),
        (call("Exp", "4", "4", us="N/A"), "the duration is 'N/A'"),
        (call("Exp", "4", "4", us="0"), "the duration is '0'"),
        (call("Exp", "4", "4", us="1,234"), "the duration is '1,234'"),
        (call("Exp", "N/A", "N/A"), "has no shapes"),
        (call("Exp", "4", "4", dtype="COMPLEX64"), "dtype 'COMPLEX64' is not supported"),
        (call("Exp", "0", "0"), "its output is empty"),
        (call("Exp", "4", "8"), "its output is 8:float16, but Exp would give 4:float16"),
        (call("MatMulV2", "4,8;8,2;2;2", "4,2"), "it has 4 inputs, but MatMul takes x1, x2, bias"),
        (call("MatMulV2", "4,8;6,2", "4,2"), "no product of 4x8:float16 and 6x2:float16"),
        (["Exp", "AI_CORE", "2.5"], "has no shapes"),
    ],
)
def test_a_row_that_cannot_be_replayed_is_listed_with_the_reason(row, reason):
    measurements, (skipped,) = parsed(ADD, row)
    assert len(measurements) == 1
    assert skipped == Skipped("line 3", row[0], skipped.reason)
    assert reason in skipped.reason


def test_a_file_from_a_spreadsheet_reads_the_same(tmp_path):
    rows = [[], [title.upper() for title in OP_SUMMARY], [""] * 8, [*ADD[:2], "2,5", *ADD[3:]]]
    path = tmp_path / "op_summary.csv"
    path.write_text(as_text(*rows, header=["Step 3"], delimiter=";"), encoding="utf-8-sig")
    (row,), skipped = read_profile(path, SOC, "cold")
    assert (row.problem, row.measured_us, skipped) == ("64x128 128 float16", 2.5, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "lacks the columns OP Type or Type"),
        (as_text(header=OP_SUMMARY[:3]).encode(), "lacks the columns Input Shapes; Input Data"),
        (as_text().encode(), "has a header, but no rows"),
        (as_text(ADD).encode("utf-16"), "is not UTF-8 text"),
        (as_text(["x" * 200_000]).encode(), "is not valid CSV"),
        (None, "cannot read .*No such file"),
    ],
    ids=["empty", "level 0", "no rows", "UTF-16", "huge cell", "missing"],
)
def test_a_file_that_is_no_profile_is_refused(tmp_path, content, message):
    path = tmp_path / "profile.csv"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_profile(path, SOC, "warm")


def test_a_huge_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_FILE_BYTES", 10)
    (tmp_path / "profile.csv").write_text(as_text(ADD))
    with pytest.raises(InputError, match="is over 10 bytes"):
        read_profile(tmp_path / "profile.csv", SOC, "warm")


shapes = st.lists(st.sampled_from(["", "0", "4", "4,4", "2,4", "1,1,4,4", "-1"]), min_size=1)
calls = st.builds(
    call,
    st.sampled_from(["Add", "Cast", "MatMul", "SplitV", "UpsampleBicubic2dAA", "RmsNorm", "IFMR"]),
    shapes.map(lambda each: ";".join(each[:4])),
    shapes.map(lambda each: ";".join(each[:2])),
    st.sampled_from(["1", "1", "nan", "inf", "-1"]),
    st.sampled_from(["FLOAT", "FLOAT", "INT32", "UNDEFINED"]),
)


@settings(max_examples=100)
@given(st.lists(calls, min_size=1), st.text(), st.integers(0, 400))
def test_any_text_gives_a_result_or_a_clear_error(rows, noise, place):
    text = as_text(*rows)
    measurements, skipped = parse_profile(text, SOC, "warm")
    assert 1 <= len(measurements) + len(skipped) <= len(rows)
    for spoilt in (noise, text[:place], text[:place] + noise + text[place:]):
        with suppress(NpuSimError):
            assert all(row.measured_us > 0 for row in parse_profile(spoilt, SOC, "warm")[0])
