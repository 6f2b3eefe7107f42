"""The `npusim` command."""

from npusim.cli.process import main

__all__ = ["main"]
