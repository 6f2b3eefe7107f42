"""UpsampleBicubic2dAA, on the cube or the vector unit."""
