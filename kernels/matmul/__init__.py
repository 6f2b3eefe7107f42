"""MatMul, on the cube."""
