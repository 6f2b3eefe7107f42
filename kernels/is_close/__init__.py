"""IsClose, on the element-wise template."""
