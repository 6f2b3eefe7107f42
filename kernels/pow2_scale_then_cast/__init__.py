"""Pow2ScaleThenCast, on the element-wise template."""
