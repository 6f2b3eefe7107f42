"""Modules that copies of earlier releases' kernels import, and that today's folders lack."""
