"""Sorting, searching, and selection by rank, in one row."""
