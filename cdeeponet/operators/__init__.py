"""Things that predict: learned networks and wrapped functions."""
