"""The manual's code runs, and its tables are true."""

import ast
import inspect
import re
import runpy
import shlex
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import cli

import npusim
from npusim.ascendc import supported
from npusim.base import limits
from npusim.base.findings import Kind
from npusim.ops.describing import families
from npusim.ops.problems import registered_signatures
from npusim.ops.registry import builtin_operators
from npusim.ops.samples import complete_inputs

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def run_commands(capsys, text):
    printed = ""
    examples = cli(capsys, "examples")[1].strip()
    for line in "".join(blocks(text, "sh")).replace("$(npusim examples)", examples).splitlines():
        if line.startswith("npusim "):
            status, output, errors = cli(capsys, *shlex.split(line, comments=True)[1:])
            assert status == line.endswith("# exits with 1"), (line, errors)
            printed += output + errors
        elif line.startswith(("cp ", "mv ", "sed ")):
            subprocess.run(shlex.split(line, comments=True), check=True)
    return printed


@pytest.mark.parametrize(
    "page",
    [
        "../README.md",
        "tutorial.md",
        "ascend-c.md",
        "projects.md",
        "command.md",
        "exploring.md",
        "estimates.md",
        "traces.md",
        "debugging.md",
        "device.md",
        "kernel-api.md",
        "library.md",
        "operators/elementwise.md",
    ],
)
def test_code_and_commands_run_as_written(page, tmp_path, monkeypatch, capsys):
    text = (DOCS / page).read_text()
    monkeypatch.chdir(tmp_path)
    for block in blocks(text, "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            Path(name[1]).write_text(block)
    printed = " ".join(run_commands(capsys, text).split())
    Path("page.py").write_text("\n".join(blocks(text, "python")))
    runpy.run_path("page.py", run_name="__main__")
    if page in ("../README.md", "tutorial.md"):
        for line in "".join(blocks(text, "text")).splitlines():
            assert " ".join(line.split()) in printed


FAULTY = """
import npusim

@npusim.kernel
def example(core, x, y):
    t = core.buffer("t", 64, "float32")
{body}

@npusim.operator
class Example:
    inputs, outputs, dtypes, reference = ["x"], ["y"], ["float32"], None

    def launch(self, job, tiling):
        return npusim.Launch(example, cores=2)
"""


# Only Ascend C asserts or crashes, and its tests do both.
@pytest.mark.parametrize("kind", sorted(set(Kind) - {Kind.ASSERTION, Kind.CRASH}))
def test_each_kind_of_finding_has_an_example(kind, tmp_path, monkeypatch):
    section = (DOCS / "findings.md").read_text().split(f"\n## {kind}\n")[1]
    path = tmp_path / "example.py"
    path.write_text(FAULTY.format(body=textwrap.indent(blocks(section, "python")[0], "    ")))
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "1000")
    x = npusim.TensorSpec(64, "float32") if kind is Kind.UNKNOWN else np.ones(64, np.float32)
    if section.startswith("\nA warning"):
        assert [each.kind for each in npusim.run(path, [x], soc="910b").warnings] == [kind]
        return
    with pytest.raises(npusim.KernelError) as caught:
        npusim.run(path, [x], soc="910b", trap="nan" if kind is Kind.TRAP else None)
    assert caught.value.findings[0].kind == kind


def test_the_kernel_with_a_value_for_each_row_is_right(tmp_path):
    (code,) = (
        b for b in blocks((DOCS / "kernel-api.md").read_text(), "python") if "below_top" in b
    )
    (tmp_path / "rows.py").write_text(f"import npusim\n{code}")
    x, y = np.random.default_rng(0).random((2, 8, 20), np.float32)
    npusim.launch(runpy.run_path(tmp_path / "rows.py")["below_top"], [x, y], soc="910b", cores=1)
    np.testing.assert_array_equal(y, x - x.max(axis=1, keepdims=True))


def test_the_chip_file_loads(tmp_path):
    (tmp_path / "chip.toml").write_text(blocks((DOCS / "chips.md").read_text(), "toml")[0])
    assert npusim.load_soc(tmp_path / "chip.toml").cores.vector == 32


def test_the_support_table_is_true():
    text = (DOCS / "operators.md").read_text()
    assert f"| Operator | {' | '.join(families())} |" in text
    for name, op in builtin_operators().items():
        cells = []
        for soc in families().values():
            dtypes = dict.fromkeys(each.inputs[0] for each in registered_signatures(op, soc))
            names = " ".join(dtypes).replace("float", "f").replace("uint", "u").replace("int", "i")
            cells.append(names or "no")
        row = re.search(rf"^\| \[{name}\]\(.*?\) (.*)$", text, re.M)
        assert row, name
        assert row[1] == f"| {' | '.join(cells)} |"


@pytest.mark.parametrize("op", builtin_operators().values(), ids=builtin_operators())
def test_all_that_is_registered_runs(op):
    example, attrs = complete_inputs(op, {}, {})
    for family in ("ascend910b", "ascend950", "kirin9030"):
        for signature in registered_signatures(op, npusim.load_soc(family)):
            pairs = zip(op._definition.inputs, signature.inputs, strict=True)
            inputs = [npusim.TensorSpec(example[name].shape, dtype) for name, dtype in pairs]
            to = {"to": signature.outputs[0]} if op.name == "Cast" and signature.outputs else {}
            assert npusim.run(op, inputs, attrs | to, soc=family, check="off").cycles > 0


def test_the_list_of_what_ascend_c_has_is_current(request):
    page = DOCS / "ascend-c.md"
    before, listed, after = re.split(r"<!-- /?supported -->\n", page.read_text())
    if request.config.getoption("--update-golden"):
        listed = supported.listing()
        page.write_text(f"{before}<!-- supported -->\n{listed}<!-- /supported -->\n{after}")
    assert listed == supported.listing(), "run this test with --update-golden"


def test_the_limits_are_listed():
    text = (DOCS / "command.md").read_text()
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            assert f"| `{limit.variable}` | {limit.default:,} |" in text


def test_every_public_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    classes = (npusim.Core, npusim.Queue, npusim.Tensor, npusim.Run, npusim.Trace)
    members = [name for each in classes for name, _ in inspect.getmembers(each) if name[0] != "_"]
    assert [
        name for name in (*npusim.__all__, *members) if not re.search(rf"\b{name}\b", text)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "kernels").glob("*/[!_]*.py")), ids=lambda path: path.stem
)
def test_built_in_kernels_use_only_the_public_api(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("npusim"):
            assert node.module == "npusim"
            assert {each.name for each in node.names} <= {*npusim.__all__, "library"}
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "npusim":
            assert node.attr in npusim.__all__
