"""SplitV: its interface and its checks."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, InputError, Job, Launch, TensorSpec

from .split_v_kernel import split_v
from .split_v_plan import direct_plan, repacking_plan
from .split_v_tiling import choose_tiling

REMAINDER = -1


def _sizes(shape: Sequence[int], splits: list[int], axis: int, count: int) -> list[int]:
    """The length of each piece. Raises InputError unless the attributes fit the shape."""
    rank = len(shape)
    if not rank:
        raise InputError("x has no axis to split; give it the shape (1,)")
    if not -rank <= axis < rank:
        raise InputError(f"split_dim is {axis}, but the axes of x are {-rank} to {rank - 1}")
    if count < 1:
        raise InputError(f"num_split must be at least 1, not {count}")
    if count != len(splits):
        raise InputError(f"num_split is {count}, but size_splits has a length of {len(splits)}")
    if min(splits) < REMAINDER:
        raise InputError(
            f"size_splits holds {min(splits)}; a size is 0 or more, or -1 for the rest"
        )
    if splits.count(REMAINDER) > 1:
        raise InputError("size_splits holds -1 more than once; only one piece can take the rest")
    total, length = sum(size for size in splits if size != REMAINDER), shape[axis]
    if total > length or (total < length and REMAINDER not in splits):
        fix = "make them smaller" if total > length else "give one as -1 to take the rest"
        raise InputError(
            f"the sizes in size_splits add up to {total}, but axis {axis} of x has the length "
            f"{length}; {fix}"
        )
    return [length - total if size == REMAINDER else size for size in splits]


@npusim.operator
class SplitV:
    """Cuts a tensor along one axis into pieces of given sizes."""

    inputs = ("x",)
    outputs = ("*y",)
    dtypes = (
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
        *("float16", "float32"),
    )
    formats = ("ND", "NHWC")
    registration: ClassVar = {
        "framework": "MindSpore, TBE",
        "kernel_name": "split_v_d",
        "binfile_name": "split_v_d.so",
        "fusion_type": "ELEMWISE",
        "op_pattern": "dynamicFormat",
        "compute_cost": 10,
        "async_flag": False,
        "partial_flag": True,
    }
    example: ClassVar = {"x": "1024x2560:float16"}
    example_attrs: ClassVar = {"size_splits": [4, 12, 48, -1], "split_dim": 1, "num_split": 4}
    tiling_names = ("strategy", "band_bytes", "cores", "buffers", "tile_bytes", "bypass_l2")

    class Attrs:
        size_splits: list[int]
        split_dim: int
        num_split: int

    def infer(self, job: Job) -> list[TensorSpec]:
        x, axis = job.inputs[0], job.attrs["split_dim"]
        sizes = _sizes(x.shape, job.attrs["size_splits"], axis, job.attrs["num_split"])
        before, after = x.shape[:axis], x.shape[axis:][1:]
        return [TensorSpec((*before, size, *after), x.dtype) for size in sizes]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiling(job, choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        params, plan = dict(tiling), direct_plan(job)
        if params.pop("strategy") == "repack":
            plan = repacking_plan(job.soc, plan, params.pop("band_bytes"))
        cores = params.pop("cores")
        return Launch(
            split_v, cores, {**params, "plan": plan}, [plan.table()] if plan.bands else []
        )

    def reference(
        self, x: NDArray[Any], size_splits: list[int], split_dim: int, num_split: int
    ) -> list[NDArray[Any]]:
        sizes = _sizes(x.shape, size_splits, split_dim, num_split)
        return np.split(x, np.cumsum(sizes[:-1], dtype=np.int64), split_dim)

    def tolerance(self, job: Job) -> tuple[float, float]:
        return 0, 0
