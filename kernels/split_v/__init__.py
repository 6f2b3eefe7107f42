"""SplitV: copies, and gathers for narrow pieces."""
