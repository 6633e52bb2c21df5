"""Benchmark operators, each with a vectorised solver."""
