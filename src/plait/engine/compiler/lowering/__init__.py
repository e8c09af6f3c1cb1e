"""From a fused program to instructions of the kernel language."""
