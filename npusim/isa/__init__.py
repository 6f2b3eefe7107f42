"""Instructions in the chip's own units, each declared once: operands, pipe, legality, values, cost.

A builder takes a chip and views, and returns an `Instruction`, or None if there is nothing to do.
It runs once per distinct set of operands, so it may take its time.
"""
