"""`plait demo`: worked examples on real data, written to be copied."""
