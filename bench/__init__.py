"""Weir's benchmarks. Each figure is a ratio to a baseline from the same run on the same rows."""
