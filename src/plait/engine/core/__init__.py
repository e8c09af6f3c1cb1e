"""Arrays, primitives and the traces that give them meaning."""
