"""Files of runs that evolve in time."""
