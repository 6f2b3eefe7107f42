"""A helper module beside the operator's file, which no worker can import."""

import functools


@functools.cache
def tile_sizes():
    return 2048, 3072, 4096, 8192, 16384
