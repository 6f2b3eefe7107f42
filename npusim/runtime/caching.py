"""The `cache` argument: which of a launch's tensors start in L2."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

from npusim.base.errors import InputError, suggest

COLD, WARM = CACHE_MODES = "cold", "warm"

Cache: TypeAlias = str | Mapping[str, str]
"""One mode for all inputs, or modes by name."""


def check_mode(mode: object, what: str = "cache") -> None:
    if not (isinstance(mode, str) and mode in CACHE_MODES):
        raise InputError(f"{what} cannot be {mode!r}; {suggest(mode, CACHE_MODES)}")


def modes_by_name(cache: Cache, names: Collection[str], owner: str) -> dict[str, str]:
    """Raises InputError unless `cache` has only modes, and only the names of `owner`'s inputs."""
    if not isinstance(cache, Mapping):
        check_mode(cache)
        return dict.fromkeys(names, cache)
    for name, mode in cache.items():
        if name not in names:
            raise InputError(f"cache: {owner} has no input {name!r}; {suggest(name, names)}")
        check_mode(mode, f"the cache of {name}")
    return dict(cache)


def simplest(modes: Mapping[str, str], inputs: Collection[str]) -> Cache:
    """To name every input as warm is the same as to say "warm"."""
    return WARM if inputs and all(modes.get(name) == WARM for name in inputs) else modes


def cache_text(cache: Cache) -> str:
    """As `--cache` takes it."""
    if isinstance(cache, str):
        return cache
    return ",".join(f"{name}={WARM}" for name, mode in cache.items() if mode == WARM) or COLD
