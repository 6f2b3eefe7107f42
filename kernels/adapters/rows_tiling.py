"""Now `normalization_tiling.py`, which prices a kernel in place of counting its `passes`."""

from dataclasses import replace

from npusim import Chooser, Job, TensorSpec

from ..normalization.normalization import rms_norm, softmax
from ..normalization.normalization_tiling import choose_tiles


class RowTiling:
    def __init__(self, job: Job, passes: int, weights: bool) -> None:
        x = job.inputs[0]
        self._job = replace(job, inputs=[x, TensorSpec(x.shape[-1], x.dtype)] if weights else [x])
        self._kernel = rms_norm if weights else softmax

    def choose(self, choose: Chooser) -> None:
        choose_tiles(self._job, self._kernel, choose)
