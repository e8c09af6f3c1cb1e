"""Functions from circuits to circuits, which work on their lists of gates."""
