"""Devices and QNodes: running a circuit, and measuring it."""
