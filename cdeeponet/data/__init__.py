"""Functions in memory: validation, one layout, splitting."""
