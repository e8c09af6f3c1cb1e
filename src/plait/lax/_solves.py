"""Implicit differentiation of roots and of linear systems."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.api.signatures import arrays_of, matching, require_structure
from plait.engine.base.errors import ArgumentError, DerivativeError
from plait.engine.base.lists import cut, expand, present
from plait.engine.base.state import blaming
from plait.engine.control.custom import call_with_rule
from plait.engine.control.linear_solve import linear_solve
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.primitives.shapes import or_zeros
from plait.engine.transforms import forward
from plait.engine.transforms.closures import Closure
from plait.engine.transforms.forward import Flat
from plait.engine.transforms.selections import pull_back


class _Space:
    """The pytrees that have the form of `example`, and functions between them."""

    def __init__(self, example: Any, name: str) -> None:
        self.leaves, self.treedef = arrays_of(example, name)
        self.types, self.name = [x.type for x in self.leaves], name
        self.aux: Any = None

    def flatten(self, tree: Any, what: str) -> list[Array]:
        leaves, treedef = arrays_of(tree, what)
        require_structure(treedef, self.treedef, what, self.name)
        return [matching(x, t, what, self.name) for x, t in zip(leaves, self.types, strict=True)]

    def on_leaves(self, function: Callable[[Any], Any], name: str, has_aux: bool = False) -> Flat:
        """`function` on leaves. Those of an auxiliary result come first."""

        def flat(*leaves: Array) -> list[Array]:
            with blaming(None):
                result = function(self.treedef.unflatten(leaves))
            extras: list[Array] = []
            if has_aux:
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise ArgumentError(f"with has_aux=True, {name} must return (solution, aux).")
                result, (extras, aux) = result[0], arrays_of(result[1], "aux")
                self.aux = aux if self.aux is None else self.aux
            return extras + self.flatten(result, f"the result of {name}")

        return flat

    def on_trees(self, function: Flat) -> Callable[[Any], Any]:
        def on_tree(tree: Any) -> Any:
            leaves = function(*self.flatten(tree, "the vector that a solver passes"))
            return self.treedef.unflatten(map(or_zeros, leaves, self.types))

        return on_tree

    def rebuild(self, outputs: Sequence[Array]) -> Any:
        extras, solution = cut(outputs, len(outputs) - len(self.leaves))
        tree = self.treedef.unflatten(solution)
        return tree if self.aux is None else (tree, self.aux.unflatten(extras))


def custom_root(
    f: Callable[[Any], Any],
    initial_guess: Any,
    solve: Callable[[Any, Any], Any],
    tangent_solve: Callable[[Any, Any], Any],
    has_aux: bool = False,
) -> Any:
    """`solve(f, initial_guess)`, a root of `f`, with the derivatives of an exact root.

    They are taken for what `f` closes over, by the implicit function theorem, so `solve` need not
    be differentiable. `tangent_solve(g, y)` must return the `x` with `g(x) = y`, for a linear `g`.

    Example:
        >>> def cube_root(a):
        ...     newton = lambda f, x: lax.fori_loop(0, 30, lambda _, x: x - f(x) / (3 * x**2), x)
        ...     return lax.custom_root(lambda x: x**3 - a, 1.0, newton, lambda g, y: y / g(1.0))
        >>> round(1 / float(plait.grad(cube_root)(8.0)), 9)
        12.0
    """
    space = _Space(initial_guess, "initial_guess")
    residual = Closure(space.on_leaves(f, "f"), space.types)
    recorded = space.on_trees(residual.bind(residual.parameters))
    search = space.on_leaves(lambda guess: solve(recorded, guess), "solve", has_aux)
    solver = Closure(lambda: search(*space.leaves), [])
    count = len(residual.parameters)

    def function(*parameters: Array) -> Sequence[Array]:
        return solver.bind(parameters[count:])()

    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        results = call_with_rule(function, rule, primals)
        extras, root = cut(results, len(results) - len(space.leaves))
        own = primals[:count]
        moved = forward.jvp(lambda *p: residual.bind(p)(*root), own, tangents[:count])[1]
        if not any(present(moved)):
            return results, [None] * len(results)
        program, residuals, nonzero = forward.linearize(residual.bind(own), root)[1]
        jacobian = space.on_trees(lambda *v: expand(nonzero, run(program, [*residuals, *v])))
        invert = space.on_leaves(lambda y: tangent_solve(jacobian, y), "tangent_solve")
        slopes = invert(*map(or_zeros, moved, space.types))
        return results, [*[None] * len(extras), *(-slope for slope in slopes)]

    return space.rebuild(call_with_rule(function, rule, residual.parameters + solver.parameters))


def _transposed(function: Flat, space: _Space) -> Flat | None:
    """The transpose of a linear function, if it has one."""

    def backward(*cotangents: Array) -> list[Array]:
        # Linearizing first lets the function hold custom rules and loops with a predicate.
        origin = [or_zeros(None, type) for type in space.types]
        totals = pull_back(forward.linearize(function, origin)[1], cotangents)
        return list(map(or_zeros, totals, space.types))

    try:
        closure = Closure(backward, space.types)
    except DerivativeError:
        return None
    return closure.bind(closure.parameters)


def custom_linear_solve(
    matvec: Callable[[Any], Any],
    b: Any,
    solve: Callable[[Any, Any], Any],
    transpose_solve: Callable[[Any, Any], Any] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """`solve(matvec, b)`, the `x` with `matvec(x) = b`, with the derivatives of an exact solution.

    Each derivative costs another solve. Reverse mode needs `transpose_solve(vecmat, b)`, which
    solves with the transposed function, unless `matvec` is `symmetric`.

    Example:
        >>> def quotient(a):
        ...     return lax.custom_linear_solve(lambda x: a * x, 8.0, lambda f, b: b / f(1.0),
        ...                                    symmetric=True)
        >>> float(plait.grad(quotient)(2.0))
        -2.0
    """
    return solve_linear_system(matvec, b, solve, transpose_solve, symmetric, has_aux)


def solve_linear_system(
    matvec: Callable[[Any], Any],
    b: Any,
    solve: Callable[[Any, Any], Any],
    transpose_solve: Callable[[Any, Any], Any] | None,
    symmetric: bool,
    has_aux: bool = False,
    first_solve: Callable[[Any, Any], Any] | None = None,
) -> Any:
    """`custom_linear_solve`, where a `first_solve` finds the solution but not its derivatives."""
    space = _Space(b, "b")
    closure = Closure(space.on_leaves(matvec, "matvec"), space.types)
    product = closure.bind(closure.parameters)

    def solver(method: Callable[[Any, Any], Any], operator: Flat, name: str) -> Flat:
        return space.on_leaves(lambda y: method(space.on_trees(operator), y), name, has_aux)

    functions = [solver(solve, product, "solve"), product]
    if transpose_solve is not None or symmetric:
        flipped = product if symmetric else _transposed(product, space)
        if flipped is not None:
            functions += [solver(transpose_solve or solve, flipped, "transpose_solve"), flipped]
    special = [] if first_solve is None else [solver(first_solve, product, "solve")]
    return space.rebuild(linear_solve(special + functions, space.leaves, len(special)))
