"""Mesh files, one for each run: finding and reading them, and writing bands onto them."""
