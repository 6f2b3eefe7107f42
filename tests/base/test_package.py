import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import npusim


@pytest.mark.parametrize("folder", ["tests", "docs", "benchmarks", "traces", "npusim"])
def test_the_checkouts_other_folders_are_no_part_of_the_package(folder):
    assert importlib.util.find_spec(f"npusim.{folder}") is None


def test_type_checkers_see_what_is_exported():
    declared = {
        each.asname: getattr(importlib.import_module(node.module), each.name)
        for node in ast.walk(ast.parse(Path(npusim.__file__).read_text()))
        if isinstance(node, ast.ImportFrom)
        for each in node.names
        if each.asname == each.name
    }
    assert declared == {name: getattr(npusim, name) for name in [*npusim.__all__, "compile"]}
    assert set(declared) <= set(dir(npusim))


def test_importing_the_package_loads_nothing_slow():
    code = "import sys, npusim; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
