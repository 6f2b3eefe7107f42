"""Operator projects: folders with op_host/ and op_kernel/, as the vendor lays them out."""
