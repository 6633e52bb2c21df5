"""The four things a plugin can be: a problem, a model, a head or a score."""
