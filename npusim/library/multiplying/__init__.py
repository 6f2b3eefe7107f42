"""Matrix products on the cube, for the Matmul object of Ascend C and for Python kernels."""
