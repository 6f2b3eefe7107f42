"""Folders that lie beside the package in a checkout, and inside it once it is installed."""

from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


class CheckoutFinder:
    """Comes last in `sys.meta_path`, so it is asked only if they are not inside."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in ("npusim.configs", "npusim.kernels"):
            return None
        return PathFinder.find_spec(name, [str(_PACKAGE.parent)])


def examples_folder() -> Path:
    installed = _PACKAGE / "examples"
    return installed if installed.is_dir() else _PACKAGE.parent / "docs" / "examples"
