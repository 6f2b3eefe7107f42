"""The built-in operators, installed as `npusim.kernels`. They use only the public API.

No two folders have a module of the same name, so a copy of a file finds its siblings by name.
"""
