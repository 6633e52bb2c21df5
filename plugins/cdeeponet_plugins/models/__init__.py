"""Networks that map inputs and coordinates to values."""
