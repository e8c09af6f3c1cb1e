"""Transformations of flat functions and programs, and the primitives that hold programs."""
