"""`explain` and `profile`."""
