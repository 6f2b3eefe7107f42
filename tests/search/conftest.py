from functools import partial
from pathlib import Path

import pytest

import npusim


@pytest.fixture(scope="session")
def op_file():
    return Path(__file__).parent / "data" / "tiled_add.py"


@pytest.fixture(scope="session")
def vectors():
    return [npusim.TensorSpec(40000, "float32")] * 2


@pytest.fixture(scope="session")
def explore(op_file, vectors):
    """Explores the sample operator, in this process unless told otherwise."""
    return partial(npusim.explore, op_file, inputs=vectors, soc="910b", workers=1)


@pytest.fixture(scope="session")
def searched(explore):
    return explore(seed=3)
