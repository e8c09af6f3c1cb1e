"""The one loop: its primitive, its staging, and what reverse mode keeps of it."""
