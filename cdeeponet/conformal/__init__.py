"""From predictions to bands with a guarantee. Float64 NumPy only."""
