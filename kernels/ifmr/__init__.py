"""IFMR: a search for the best int8 scale, on all vector cores."""
