"""The Ascend C front end: compiles C++ sources, runs them, and decodes their calls."""
