"""First-order primitives, one family a file. Operands already agree in dtype and shape."""
