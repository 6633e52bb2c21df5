"""Meshes: their cells, their geometry, and the domain of runs that each have their own."""
