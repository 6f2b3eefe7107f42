"""Instructions as the chip takes them, each declared once: operands, pipe, legality, values, cost.

`machine` has the plain data that front ends produce, and `opcodes` the table that turns it into an
`Instruction`. That happens once for each distinct instruction of a launch.
"""
