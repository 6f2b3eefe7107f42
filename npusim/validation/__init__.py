"""Replays timings from real chips, and scores the model against them."""
