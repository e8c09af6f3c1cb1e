"""The transformations as users call them: on pytrees, with options and error messages."""
