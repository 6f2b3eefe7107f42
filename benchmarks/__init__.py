"""Measurements of the simulator and its kernels. See `docs/performance.md`."""
