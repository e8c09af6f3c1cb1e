"""Routines built on the basic array functions."""

__all__: list[str] = []
