"""Softmax and RmsNorm, which work row by row."""
