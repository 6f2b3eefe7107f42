"""The simulator's speed against that of its first release."""
