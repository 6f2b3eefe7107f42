"""Each build takes a second or so, which is why the tests share two folders and a few variants."""

from pathlib import Path

import numpy as np
import pytest

import npusim


@pytest.fixture(scope="session")
def scale_add():
    """In the dialect of the vendor's generator."""
    return Path(__file__).parents[2] / "docs/examples/scale_add"


@pytest.fixture(scope="session")
def mix_folder():
    """In the dialect of the vendor's own libraries. The inference of Mix sets no shape."""
    return Path(__file__).parent / "mix"


@pytest.fixture(scope="session")
def mix(mix_folder):
    return npusim.project(f"{mix_folder}:Mix", outputs={"y": "x0"})


@pytest.fixture
def terms():
    """Inputs of Mix, whose sums are exact."""
    x = np.random.default_rng(0).integers(-99, 99, (3, 4096)).astype(np.float32)
    return {"x": list(x), "weights": np.float32([1, -2, 0.5])}
