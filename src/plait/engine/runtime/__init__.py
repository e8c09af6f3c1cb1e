"""Loading and calling native code, its threads and memory, and the cache of it on disk."""
