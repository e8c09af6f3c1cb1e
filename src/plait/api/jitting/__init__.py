"""`jit`, and the short way to native code that a repeated call takes."""
