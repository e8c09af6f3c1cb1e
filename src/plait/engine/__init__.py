"""The compiler, from traces to native code. `docs/architecture.md` is its guide."""
