"""Finds races from happens-before order and exact byte ranges, whatever the timing."""

from npusim.check.races import find_races

__all__ = ["find_races"]
