"""Register functions: loops that load 256 B registers from UB, compute on them, and store them.

A front end lists the steps that one call executed. `planning` finds those that can run together,
`running` computes them, `timing` prices them, and `function` makes one instruction of it all.
"""
