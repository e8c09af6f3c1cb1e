"""Typed, first-order programs: the one representation that every pass reads and writes."""

from plait.engine.ir.operation import Operation
from plait.engine.ir.program import Atom, Equation, Literal, Program, Source, Var, dim_of_atom
from plait.engine.ir.sizes import Dim, Shape, Size, size_variables, substitute
from plait.engine.ir.types import BOOL, INDEX, ArrayType

__all__ = [
    "BOOL",
    "INDEX",
    "ArrayType",
    "Atom",
    "Dim",
    "Equation",
    "Literal",
    "Operation",
    "Program",
    "Shape",
    "Size",
    "Source",
    "Var",
    "dim_of_atom",
    "size_variables",
    "substitute",
]
