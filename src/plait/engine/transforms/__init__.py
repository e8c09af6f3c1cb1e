"""Forward mode, transposition and batching."""
