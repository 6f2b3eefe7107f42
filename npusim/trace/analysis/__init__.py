"""What can be learnt from a trace: where the time went, and what to change."""
