"""Compares the cycles, outputs and traces of every operator between two commits."""
