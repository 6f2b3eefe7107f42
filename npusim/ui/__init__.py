"""Views of results and traces in a terminal."""
