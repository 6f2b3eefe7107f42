"""A cycle-approximate simulator of Huawei's NPUs: exact values, timing and traces."""

import typing as _typing
from pathlib import Path as _Path

from npusim.base.errors import ConfigError, InputError, KernelError, NpuSimError
from npusim.base.findings import Finding
from npusim.base.tensors import TensorSpec, Workspace
from npusim.base.version import VERSION as _VERSION
from npusim.lang.core import Core
from npusim.lang.kernel import kernel
from npusim.lang.queues import Queue
from npusim.lang.tensor import Tensor
from npusim.ops.definition import operator
from npusim.ops.job import Chooser, Job
from npusim.ops.launching import launch
from npusim.ops.running import run
from npusim.ops.simulation import Launch, Run
from npusim.program.flags import HardEvent
from npusim.soc import Pipe, Soc, load_soc
from npusim.trace import Trace

if _typing.TYPE_CHECKING:
    from npusim.search.exploring import explore
else:

    def __getattr__(name):
        """The search is imported on first use, which keeps start-up short."""
        if name != "explore":
            raise AttributeError(f"module 'npusim' has no attribute {name!r}")
        from npusim.search.exploring import explore

        return explore


__version__ = _VERSION
__all__ = [
    "Chooser",
    "ConfigError",
    "Core",
    "Finding",
    "HardEvent",
    "InputError",
    "Job",
    "KernelError",
    "Launch",
    "NpuSimError",
    "Pipe",
    "Queue",
    "Run",
    "Soc",
    "Tensor",
    "TensorSpec",
    "Trace",
    "Workspace",
    "explore",
    "kernel",
    "launch",
    "load_soc",
    "operator",
    "run",
]

# In a checkout, `kernels` and `configs` lie beside this package; installed, they lie inside it.
_root = _Path(__file__).parent.parent
if (_root / "configs" / "families").is_dir():
    __path__.append(str(_root))
