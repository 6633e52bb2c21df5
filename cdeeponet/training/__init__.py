"""From data to a learned operator."""
