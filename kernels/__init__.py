"""The built-in operators, installed as `npusim.kernels`. They use only the public API."""
