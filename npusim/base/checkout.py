"""In a checkout, `kernels` and `configs` lie beside the package; installed, they lie inside it."""

from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class CheckoutFinder:
    """Comes last in `sys.meta_path`, so it is asked only if they are not inside."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in ("npusim.configs", "npusim.kernels"):
            return None
        return PathFinder.find_spec(name, [str(Path(__file__).parents[2])])
