"""The `npusim` command."""

from npusim.cli.app import main

__all__ = ["main"]
