"""Cuts a failing case down, by edits of its source that keep the failure."""

import ast
import copy

import numpy as np

from tests.composition.generator.cases import check
from tests.composition.generator.vocabulary import IN_NUMPY, define


def failure(case):
    """The exception that checking `case` raises, or `None`."""
    try:
        check(case)
    except Exception as error:
        return error
    return None


def _signature(error):
    return type(error), "".join(filter(str.isalpha, str(error)))[:15]


def _edits(tree):
    """Copies of `tree` that lack a statement, or have a part of an expression in its place."""
    for position, parent in enumerate(ast.walk(tree)):
        for field, content in ast.iter_fields(parent):
            for k, node in enumerate(content) if isinstance(content, list) else [(None, content)]:
                if isinstance(node, ast.Assign | ast.FunctionDef | ast.Expr):
                    options = [None]
                elif isinstance(node, ast.BinOp | ast.Call | ast.Subscript | ast.UnaryOp):
                    options = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
                else:
                    continue
                for option in options:
                    edited = copy.deepcopy(tree)
                    target = list(ast.walk(edited))[position]
                    if k is None:
                        setattr(target, field, option)
                    else:
                        getattr(target, field)[k : k + 1] = [] if option is None else [option]
                    yield ast.unparse(edited)


def _runs_in_numpy(case):
    try:
        with np.errstate(all="raise"):
            f = define(case.source, IN_NUMPY)
            results = [f(*(np.full(s, 0.3) for s in case.shapes), np.int64(n)) for n in (0, 2, 4)]
            return all(len(ys) == 2 and all(y.dtype == float for y in ys) for ys in results)
    except Exception:
        return False


def _simpler(case):
    for k in range(len(case.stack)):
        yield case._replace(stack=case.stack[:k] + case.stack[k + 1 :])
    for source in sorted(set(_edits(ast.parse(case.source))), key=lambda text: (len(text), text)):
        if _runs_in_numpy(smaller := case._replace(source=source)):
            yield smaller


def reduced(case, attempts=150):
    """The smallest case found that fails as `case` does."""
    wanted, options = _signature(failure(case)), _simpler(case)
    for _ in range(attempts):
        if (option := next(options, None)) is None:
            break
        if (error := failure(option)) is not None and _signature(error) == wanted:
            case, options = option, _simpler(option)
    return case
