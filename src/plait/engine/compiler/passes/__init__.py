"""Passes from a program to an equivalent program."""
