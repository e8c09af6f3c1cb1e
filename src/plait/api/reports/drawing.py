"""A fused program as an SVG graph, for notebooks."""

from __future__ import annotations

import html
from collections import Counter
from typing import Any

from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import Equation, Program

_WIDTH, _HEIGHT, _GAP = 190, 40, 22
_MOST_NODES = 300
_COLOURS = {"input": "#e8e8e8", "kernel": "#cfe8cf", "loop": "#fde2b8", "other": "#dbe7f7"}


def _label(equation: Equation) -> tuple[str, str]:
    operation = equation.operation
    if not isinstance(operation, Nest):
        return "other", operation.name
    kind = "kernel" if operation.is_independent else "loop"
    count = sum(1 for _ in operation.body.walk())
    return kind, f"{kind} over {operation.length or 'while'}: {count} operations"


def draw_program(program: Program) -> str:
    """Each input and equation is a box, one row below the lowest that it reads."""
    makers: dict[Any, tuple[int, int]] = {}
    filled: Counter[int] = Counter()
    boxes, arrows = [], []

    def corner(row: int, column: int) -> tuple[int, int]:
        return column * (_WIDTH + _GAP) + 1, row * (_HEIGHT + _GAP) + 1

    def add(kind: str, title: str, reads: Any, results: Any, hint: str = "") -> None:
        sources = {makers[atom] for atom in reads if atom in makers}
        row = max((above + 1 for above, _ in sources), default=0)
        x, y = corner(row, filled[row])
        makers.update(dict.fromkeys(results, (row, filled[row])))
        filled[row] += 1
        for source in sorted(sources):
            left, top = corner(*source)
            arrows.append(f"M{left + _WIDTH // 2} {top + _HEIGHT}L{x + _WIDTH // 2} {y}")
        lines = (title, " ".join(str(var.type) for var in results))
        texts = "".join(
            f'<text x="{x + 6}" y="{y + 16 * k}">{html.escape(line[:32])}</text>'
            for k, line in enumerate(lines, 1)
        )
        frame = f'x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="5" stroke="#666"'
        box = f'<rect {frame} fill="{_COLOURS[kind]}"/>'
        boxes.append(f"<g><title>{html.escape(hint)}</title>{box}{texts}</g>")

    for position, var in enumerate(program.inputs[:_MOST_NODES]):
        add("input", f"input {position}", (), [var])
    for equation in program.equations[:_MOST_NODES]:
        hint = f"{equation.source.file}:{equation.source.line}" if equation.source else ""
        add(*_label(equation), equation.operands, equation.results, hint)
    if (hidden := len(program.equations) - _MOST_NODES) > 0:
        add("other", f"and {hidden} more equations", makers.copy().popitem()[:1], ())
    width, height = corner(len(filled), max(filled.values(), default=0))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="11"><path d="{"".join(arrows)}" stroke="#999"/>'
        f"{''.join(boxes)}</svg>"
    )
