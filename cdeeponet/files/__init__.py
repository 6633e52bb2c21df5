"""Users' files: runs in, bands out."""
