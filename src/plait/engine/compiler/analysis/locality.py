"""Whether a loop's kernels gain from threads, given what else its step does with their arrays."""

from __future__ import annotations

from collections.abc import Sequence

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import ArrayType, Atom, Equation
from plait.engine.primitives.contractions.fourier import Fft, RealFft
from plait.engine.primitives.contractions.products import Dot


def _is_on_threads(equation: Equation) -> bool:
    operation = equation.operation
    if isinstance(operation, Dot):
        is_of_matrices = all(x.type.ndim > 1 for x in equation.operands)
        return is_of_matrices and equation_work(equation) >= tuning.PRODUCT_WORTH_THREADS
    is_kernel = isinstance(operation, Nest) and operation.is_independent
    return is_kernel and equation_work(equation) >= 2 * tuning.WORK_PER_CHUNK


def _used_alone(equation: Equation) -> Sequence[Atom]:
    """The arrays that the calling thread goes through, if the equation is not on threads."""
    operation = equation.operation
    if isinstance(operation, Dot | Fft | RealFft):
        return equation.operands
    is_kernel = isinstance(operation, Nest) and operation.is_independent
    return (*equation.operands, *equation.results) if is_kernel else ()


def _is_cached(type: ArrayType) -> bool:
    return (
        not type.is_small and type.estimated_size * type.dtype.itemsize <= 2 * tuning.CACHED_BYTES
    )


def is_faster_on_one_thread(loop: Nest) -> bool:
    """What the calling thread does alone draws arrays out of the other cores' caches, and back."""
    unchanging: set[Atom] = set(loop.body.inputs[: loop.captured])
    shared_work = moved = 0
    for equation in loop.body.equations:
        if equation.operation.is_view and equation.operands[0] in unchanging:
            unchanging.update(equation.results)
        elif _is_on_threads(equation):
            shared_work += equation_work(equation)
        else:
            types = [x.type for x in _used_alone(equation) if x not in unchanging]
            moved += sum(x.estimated_size for x in types if _is_cached(x))
    return 0 < shared_work < moved * tuning.WORK_PER_MOVED_ELEMENT
