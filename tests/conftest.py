import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden text files")


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    """C++ is built into a folder of this test run's own, which its workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "build-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUSIM_CACHE", str(folder))
        yield folder
