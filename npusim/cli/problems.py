"""From a command's options to an operator's inputs, attributes and chips."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from npusim.base.dtypes import Array
from npusim.base.errors import ConfigError, InputError, NpuSimError
from npusim.base.files import check_writable, is_same_file, user_path
from npusim.base.tensors import TensorSpec
from npusim.cli.inputs import read_input
from npusim.cli.options import DEFAULT_SOC, load_socs, pairs, soc_names
from npusim.cli.sweeps import listed
from npusim.ops.definition import Operator
from npusim.ops.problems import check_input_names, registered_signatures
from npusim.ops.samples import complete_inputs
from npusim.soc import Soc, load_soc


def taking(op: Operator, inputs: Iterable[str] | None) -> Operator:
    """The operator for the inputs that the `-i` options name."""
    return op._taking({text.partition("=")[0].strip(): text for text in inputs or ()})[0]


def read_problem(
    op: Operator, inputs: Iterable[str] | None, attrs: Iterable[str] | None
) -> tuple[dict[str, Array | TensorSpec], dict[str, object]]:
    """`op` is as `taking` gives it."""
    sources = op._taking(pairs("-i", inputs))[1]
    check_input_names(op, sources)
    given = {name: read_input(name, source) for name, source in sources.items()}
    return complete_inputs(op, given, pairs("-a", attrs))


def check_destination(
    path: Path, op: str, inputs: Iterable[str] | None, socs: Iterable[str] | None
) -> None:
    """Before the work starts: the file can be written, and is not one that the command reads."""
    check_writable(path)
    for text in (op, *(each.partition("=")[2] for each in inputs or ()), *soc_names(socs)):
        # A path may be followed by a shape, a dtype or a name, each after a colon.
        for source in accumulate(text.strip().split(":"), "{}:{}".format):
            if user_path(path).exists() and is_same_file(path, source):
                raise InputError(f"{path} is read by this command; save under another name")


def chosen_socs(
    op: Operator, names: Iterable[str] | None, settings: Iterable[str] | None
) -> list[Soc]:
    try:
        return load_socs(soc_names(names) or [default_soc(op)], settings)
    except NpuSimError:  # Only now, since a chip's name may hold a comma.
        if swept := [key for key, values in listed("--set", settings).items() if values[1:]]:
            raise InputError(
                f"--set {swept[0]} has several values, but a run takes one; for a table and a plot "
                "of time against it, give the same problem and --set to `npusim explore`"
            ) from None
        raise


def default_soc(op: Operator) -> str:
    """Every family's name is a chip's name too."""
    if registered_signatures(op, load_soc(DEFAULT_SOC)):
        return DEFAULT_SOC
    for family in op._signatures:
        with suppress(ConfigError):  # A family that only a user's chip file has.
            if load_soc(family).family == family:
                return family
    return DEFAULT_SOC
