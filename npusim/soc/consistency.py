"""Rules for a chip description that span several keys."""

from collections.abc import Iterable

from npusim.base import dtypes, limits
from npusim.base.errors import ConfigError, suggest
from npusim.soc.schema import Soc
from npusim.soc.terms import Memory, Pipe


def check_consistency(soc: Soc) -> None:
    _check_cores(soc)
    _check_memories(soc)
    _check_paths(soc)
    _check_dtypes("lacks_dtypes", soc.lacks_dtypes)
    _check_dtypes("gm.atomic_dtypes", soc.gm.atomic_dtypes)
    for name, op in soc.vector.ops.items():
        _check_dtypes(f"vector.ops.{name}", [*op.dtypes, *op.dtype_repeat_cycles])
        _check_dtypes(f"vector.ops.{name}.widens", [*op.widens, *op.widens.values()])
        for source, results in op.converts.items():
            _check_dtypes(f"vector.ops.{name}.converts", [source, *results])
    for name, targets in soc.vector.casts.items():
        _check_dtypes(f"vector.casts.{name}", [name, *targets])
    for name, inputs in soc.cube.dtypes.items():
        _check_dtypes(f"cube.dtypes.{name}", [name, inputs.accumulator, *inputs.mixes_with])
    for name, stored in soc.cube.store_casts.items():
        _check_dtypes(f"cube.store_casts.{name}", [name, *stored])
    for name, stored in soc.cube.quantised_stores.items():
        _check_dtypes(f"cube.quantised_stores.{name}", [name, *stored])
    for name, inputs in soc.cube.formats.items():
        _check_dtypes(f"cube.formats.{name}", [inputs.accumulator])
    _check_dtypes("cube.bias_casts", [*soc.cube.bias_casts, *soc.cube.bias_casts.values()])
    for pair in soc.arithmetic.saturated_casts:
        _check_dtypes("arithmetic.saturated_casts", pair)


def _check_cores(soc: Soc) -> None:
    for kind, count in (("vector", soc.cores.vector), ("cube", soc.cores.cube)):
        if count > limits.CHIP_CORES.value:
            raise ConfigError(f"cores.{kind} is {count:,}; {limits.CHIP_CORES.advice}")
    if soc.cores.coupled and soc.cores.vector != soc.cores.cube:
        raise ConfigError("coupled cores need cores.vector and cores.cube to be equal")


def _check_memories(soc: Soc) -> None:
    if set(soc.memories) != set(Memory) - {Memory.GM}:
        raise ConfigError("memories must be UB, L1, L0A, L0B and L0C; global memory is under gm")
    for name, memory in soc.memories.items():
        if memory.bytes > limits.CHIP_BUFFER_BYTES.value:
            advice = limits.CHIP_BUFFER_BYTES.advice
            raise ConfigError(f"memories.{name}.bytes is {memory.bytes:,}; {advice}")
        if memory.usable_bytes < memory.align_bytes:
            raise ConfigError(
                f"memories.{name}.bytes is {memory.bytes:,}, which leaves nothing beside "
                f"its reserved_bytes of {memory.reserved_bytes:,}"
            )


def _check_paths(soc: Soc) -> None:
    names = [f"{src}_{dst}" for src in Memory for dst in Memory if src is not dst]
    for name, path in soc.paths.items():
        if name not in names:
            raise ConfigError(f"paths.{name} must name two memories; {suggest(name, names)}")
        if path.pipe in (Pipe.S, Pipe.V, Pipe.M):
            raise ConfigError(f"paths.{name}.pipe must be a pipe that copies, not {path.pipe}")


def _check_dtypes(key: str, names: Iterable[str]) -> None:
    for name in names:
        if name not in dtypes.NAMES:
            raise ConfigError(f"{key} names the dtype {name!r}; {suggest(name, dtypes.NAMES)}")
