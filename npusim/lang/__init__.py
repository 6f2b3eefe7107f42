"""What a kernel sees: Core, Tensor and queues. It lowers to `isa` and computes values at once."""
