"""A cycle-approximate simulator of Huawei's NPUs: exact values, timing and traces."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from npusim.base.checkout import CheckoutFinder as _CheckoutFinder
from npusim.base.version import VERSION as _VERSION

__version__ = _VERSION
_sys.meta_path.append(_CheckoutFinder())

if _typing.TYPE_CHECKING:
    from npusim.ascendc.compiled import compile as compile
    from npusim.base.errors import ConfigError as ConfigError
    from npusim.base.errors import InputError as InputError
    from npusim.base.errors import KernelError as KernelError
    from npusim.base.errors import NpuSimError as NpuSimError
    from npusim.base.findings import Finding as Finding
    from npusim.base.tensors import TensorSpec as TensorSpec
    from npusim.base.tensors import Workspace as Workspace
    from npusim.hardware.cost import Cost as Cost
    from npusim.lang.core import Core as Core
    from npusim.lang.kernel import kernel as kernel
    from npusim.lang.queues import Queue as Queue
    from npusim.lang.tensor import Tensor as Tensor
    from npusim.ops.definition import operator as operator
    from npusim.ops.device import Device as Device
    from npusim.ops.job import Chooser as Chooser
    from npusim.ops.job import Job as Job
    from npusim.ops.launching import launch as launch
    from npusim.ops.pricing import price as price
    from npusim.ops.projects import project as project
    from npusim.ops.running import run as run
    from npusim.ops.simulation import Launch as Launch
    from npusim.ops.simulation import Run as Run
    from npusim.program.flags import HardEvent as HardEvent
    from npusim.search.exploring import explore as explore
    from npusim.soc import Pipe as Pipe
    from npusim.soc import Soc as Soc
    from npusim.soc import load_soc as load_soc
    from npusim.trace import Trace as Trace
else:
    # Each is imported on first use. So start-up is short, and the command can take charge of
    # Ctrl-C before anything slow is loaded.
    _MODULES = {
        "Chooser": "ops.job",
        "ConfigError": "base.errors",
        "Core": "lang.core",
        "Cost": "hardware.cost",
        "Device": "ops.device",
        "Finding": "base.findings",
        "HardEvent": "program.flags",
        "InputError": "base.errors",
        "Job": "ops.job",
        "KernelError": "base.errors",
        "Launch": "ops.simulation",
        "NpuSimError": "base.errors",
        "Pipe": "soc",
        "Queue": "lang.queues",
        "Run": "ops.simulation",
        "Soc": "soc",
        "Tensor": "lang.tensor",
        "TensorSpec": "base.tensors",
        "Trace": "trace",
        "Workspace": "base.tensors",
        "compile": "ascendc.compiled",
        "explore": "search.exploring",
        "kernel": "lang.kernel",
        "launch": "ops.launching",
        "load_soc": "soc",
        "operator": "ops.definition",
        "project": "ops.projects",
        "price": "ops.pricing",
        "run": "ops.running",
    }
    __all__ = [name for name in _MODULES if name != "compile"]  # `import *` keeps Python's own.

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'npusim' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"npusim.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_MODULES})
