"""Sorting, searching, and selection by rank."""
