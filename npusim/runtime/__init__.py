"""Launches kernels: places their tensors, and takes them through execution, checks and timing."""
