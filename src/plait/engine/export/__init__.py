"""Programs as plain C functions, which need neither Python nor plait's runtime."""
