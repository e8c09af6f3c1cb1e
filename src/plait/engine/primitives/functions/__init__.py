"""Elementwise functions beyond arithmetic."""
