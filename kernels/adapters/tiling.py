"""Now `common/tiling.py`."""

from ..common.tiling import *  # noqa: F403
