"""The `cdeeponet` command."""
