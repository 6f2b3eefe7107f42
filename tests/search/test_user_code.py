import importlib
import pickle
import shutil
import sys
import threading

import numpy as np
import pytest
import support

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.search import user_code
from npusim.search.operators import OperatorProblem
from npusim.search.trials import simulate


def problem_of(op, inputs=None):
    op = find_operator(op)
    inputs = inputs or [npusim.TensorSpec(4096, "float32")] * 2
    return OperatorProblem(op, make_job(op, inputs, {}, npusim.load_soc("910b")))


def closing_over(value):
    @npusim.kernel
    def body(core, x, y, z):
        core.scalar_ops(len(str(value)))
        support.add(core, x, y, z, tile=1024)

    @npusim.operator
    class Closure:
        inputs, outputs, dtypes = ("x", "y"), ("z",), ("float32",)
        kernel, reference = body, np.add

    return Closure


def test_values_that_a_kernel_closes_over_are_part_of_its_key():
    def key(value):
        return user_code.fingerprint(problem_of(closing_over(value)))

    def values():
        return [1, 1.0, "1", [1], {"a": 1}, {"a": 2}, {"x", "y"}, np.arange(3), np.arange(1, 4)]

    keys = list(map(key, values()))
    assert len(set(keys)) == len(keys)
    assert keys == list(map(key, values()))


def test_a_notebooks_variables_count_only_if_the_kernel_reads_them():
    def key(**variables):
        cell = {"__name__": "__main__", **variables}
        exec("def size(job): return job.inputs[0].size // parts", cell)
        return user_code.fingerprint(problem_of(closing_over(cell["size"])))

    assert key(parts=2, inputs=1) == key(parts=2, inputs=5) != key(parts=3, inputs=5)


def test_arrays_that_may_steer_a_kernel_are_part_of_the_key(op_file):
    def key(value):
        inputs = [npusim.TensorSpec(8, "float32"), np.full(8, value, np.float32)]
        return user_code.fingerprint(problem_of(op_file, inputs))

    assert key(1) == key(1) != key(2)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("tiled_add.py", "core.add(", "core.mul("), ("tiled_add_sizes.py", "3072", "30720")],
)
def test_editing_the_file_or_its_helper_changes_the_key(
    op_file, tmp_path, monkeypatch, file, old, new
):
    def key(folder, edit):
        shutil.copytree(op_file.parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / file).write_text((folder / file).read_text().replace(*edit))
        monkeypatch.delitem(sys.modules, "tiled_add_sizes", raising=False)
        return user_code.fingerprint(problem_of(folder / op_file.name))

    first = key(tmp_path / "first", (old, old))
    assert first == key(tmp_path / "moved", (old, old)) != key(tmp_path / "edited", (old, new))


def test_another_version_of_npusim_changes_the_key(op_file, monkeypatch):
    before = user_code.fingerprint(problem_of(op_file))
    monkeypatch.setattr(user_code, "simulator_version", lambda: "99.0")
    assert user_code.fingerprint(problem_of(op_file)) != before


def test_a_packed_operator_needs_none_of_its_authors_modules(monkeypatch):
    problem = problem_of(closing_over(123))
    packed = user_code.pack(problem)
    monkeypatch.setitem(sys.modules, "support", None)
    assert simulate(pickle.loads(packed), {}).cycles == simulate(problem, {}).cycles


def test_what_cannot_be_sent_is_refused_with_a_way_out():
    with pytest.raises(npusim.InputError, match=r"cannot send Closure .*lock.*workers=1"):
        user_code.pack(problem_of(closing_over(threading.Lock())))


def test_editing_a_built_in_deep_in_its_folder_changes_the_version(tmp_path, monkeypatch):
    (tmp_path / "family").mkdir()
    monkeypatch.setattr(importlib.import_module("npusim.kernels"), "__path__", [str(tmp_path)])

    def version(text):
        (tmp_path / "family" / "kernel.py").write_text(text)
        return user_code.simulator_version.__wrapped__()

    assert version("TILE = 1") == version("TILE = 1") != version("TILE = 2")
