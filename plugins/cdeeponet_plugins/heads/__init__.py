"""Ways to give a model a spread."""
