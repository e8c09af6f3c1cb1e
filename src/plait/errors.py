"""JAX's names for errors, each standing for the one that plait raises in its place."""

from plait.engine.base.errors import (
    ConcretizationError,
    EscapedTracerError,
    IndexingError,
    PlaitError,
)
from plait.engine.base.namespaces import lazy_attributes

__all__ = [
    "ConcretizationTypeError",
    "JAXIndexError",
    "JaxRuntimeError",
    "NonConcreteBooleanIndexError",
    "TracerArrayConversionError",
    "TracerBoolConversionError",
    "TracerIntegerConversionError",
    "UnexpectedTracerError",
]
__getattr__ = lazy_attributes(__name__)

ConcretizationTypeError = NonConcreteBooleanIndexError = ConcretizationError
TracerArrayConversionError = TracerBoolConversionError = ConcretizationError
TracerIntegerConversionError = ConcretizationError
UnexpectedTracerError = EscapedTracerError
JAXIndexError = IndexingError
JaxRuntimeError = PlaitError
