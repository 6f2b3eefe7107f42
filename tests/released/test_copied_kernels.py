"""A copy of a file from kernels/ runs as it is: today's, and that of the first release."""

import tarfile
from pathlib import Path

import pytest

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import builtin_operators, find_operator
from npusim.ops.samples import complete_inputs, with_random_values

ROOT = Path(__file__).parents[2]
RESIZE = "UpsampleBicubic2dAA"
# For each of the release's files of operators: one of them, its first inputs and its attributes.
PROBLEMS = {
    "activations": ("Gelu", [(5, 300)], {}),
    "arithmetic": ("Add", [(9, 1), (301,)], {}),
    "conversions": ("Cast", [(700,)], {"to": "float32"}),
    "ifmr": ("IFMR", [(700,)], {"search_step": 0.3}),
    "is_close": ("IsClose", [(700,), (700,)], {}),
    "matmul": ("MatMul", [(33, 70), (70, 20)], {}),
    "normalization": ("RmsNorm", [(9, 70)], {}),
    "pow2_scale_then_cast": ("Pow2ScaleThenCast", [(700,)], {"to": "FLOAT8_143"}),
    "split_v": ("SplitV", [(90, 9)], {"size_splits": [1, 8], "split_dim": 1, "num_split": 2}),
    "upsample_bicubic2d_aa": (RESIZE, [(1, 1, 20, 9)], {"output_size": [7, 9]}),
}
# The release's other modules, each under a file that needs it.
HELPERS = {
    "arithmetic": "broadcasting elementwise elementwise_estimate elementwise_plan "
    "elementwise_tiling",
    "ifmr": "ifmr_kernel ifmr_tiling",
    "matmul": "matmul_tiling tiling",
    "normalization": "rows rows_tiling",
    "split_v": "split_v_kernel split_v_plan split_v_tiling",
    "upsample_bicubic2d_aa": (
        "upsample_cube upsample_tile upsample_tiling upsample_vector upsample_weights"
    ),
}


@pytest.fixture(scope="module")
def released():
    with tarfile.open(Path(__file__).parent / "data/kernels.tar.gz") as files:
        return {Path(each.name).stem: files.extractfile(each).read() for each in files}


def assert_right(path):
    name, shapes, attrs = PROBLEMS[path.stem]
    op, soc = find_operator(f"{path}:{name}"), npusim.load_soc("950")
    assert op is not builtin_operators()[name]
    specs = (npusim.TensorSpec(shape, "float16") for shape in shapes)
    inputs, attrs = complete_inputs(
        op, dict(zip(op._definition.inputs, specs, strict=False)), attrs
    )
    job = with_random_values(op, make_job(op, inputs, attrs, soc), 0)
    for tiling in [{"strategy": each} for each in ("cube", "vector")] if name == RESIZE else [{}]:
        run = npusim.run(op, list(job.arrays), attrs, soc=soc, tiling=tiling)
        assert builtin_operators()[name]._definition.compare(job, run.outputs) is None


@pytest.mark.parametrize("name", PROBLEMS)
def test_an_operator_file_of_today_runs_alone(name, tmp_path):
    (source,) = ROOT.glob(f"kernels/*/{name}.py")
    (tmp_path / source.name).write_bytes(source.read_bytes())
    assert_right(tmp_path / source.name)


@pytest.mark.parametrize(
    ("name", "beside"),
    [
        *((name, []) for name in PROBLEMS),
        *((name, [each]) for name, helpers in HELPERS.items() for each in helpers.split()),
        *((name, helpers.split()) for name, helpers in HELPERS.items()),
        ("arithmetic", ["elementwise", "elementwise_plan"]),
        ("arithmetic", ["elementwise", "elementwise_plan", "elementwise_tiling"]),
        ("upsample_bicubic2d_aa", ["upsample_tile", "upsample_cube"]),
        ("upsample_bicubic2d_aa", ["upsample_tile", "upsample_tiling"]),
    ],
)
def test_a_released_file_runs_alone_or_with_some_of_its_modules(name, beside, released, tmp_path):
    for each in (name, *beside):
        (tmp_path / f"{each}.py").write_bytes(released[each])
    assert_right(tmp_path / f"{name}.py")


def test_every_released_file_is_tried(released):
    assert {*PROBLEMS, *" ".join(HELPERS.values()).split(), "__init__"} == released.keys()
