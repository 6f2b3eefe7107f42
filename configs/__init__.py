"""Chip descriptions, installed as `npusim.configs`."""
