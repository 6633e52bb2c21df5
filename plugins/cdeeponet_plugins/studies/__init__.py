"""The experiments of the two papers, for `cdeeponet reproduce`."""
