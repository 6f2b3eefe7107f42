"""Launching kernels, and defining, finding and running operators."""
