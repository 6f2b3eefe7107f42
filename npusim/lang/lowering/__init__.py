"""Turns calls on shaped views into the fewest machine instructions.

Each function takes a chip, tensors and options, and returns what `isa.opcodes.build` makes of them.
"""
