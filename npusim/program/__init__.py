"""Runs machine instructions on the memories of the cores, and records their streams."""
