"""Circuit diagrams as Matplotlib figures. One unit is the distance between two wires."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

from plait.engine.base.errors import ArgumentError
from plait.engine.base.extras import require_extra
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.measurements import MeasurementProcess
from plait.quantum._operators.gates import SWAP, Barrier, PauliX
from plait.quantum._tools.drawing.layout import Diagram, Mark, wires_and_script

_INCHES, _LARGEST_FIGURE = 0.7, 300  # Matplotlib refuses more than 2**16 pixels on a side.
_BOX, _GAP, _LETTER, _POINTS = 0.7, 0.3, 0.15, 12
_LINES, _SHAPES, _TEXT = 1, 2, 3


class _Colours(NamedTuple):
    paper: str
    ink: str
    box: str


_STYLES = {
    None: _Colours("white", "black", "#dbe7f7"),
    "pennylane": _Colours("white", "black", "#d5f0fd"),
    "black_white": _Colours("white", "black", "white"),
    "black_white_dark": _Colours("black", "white", "black"),
}


def _caption(mark: Mark) -> str:
    if isinstance(mark.item, MidMeasure):
        kept = "" if mark.item.postselect is None else f"={mark.item.postselect}"
        return f"M{kept}" + "\nreset" * mark.item.reset
    # Matplotlib's own font lacks the script letters.
    return mark.label.replace("(", "\n(", 1).replace("\N{MATHEMATICAL BOLD SCRIPT CAPITAL H}", "H")


def _width(mark: Mark) -> float:
    return max(_BOX, _LETTER * max(map(len, _caption(mark).splitlines())) + _GAP)


class _Canvas:
    def __init__(self, axes: Any, colours: _Colours, scale: float) -> None:
        self.axes, self.colours, self.scale = axes, colours, scale

    def line(self, xs: Any, ys: Any, is_double: bool = False, **style: Any) -> None:
        self.axes.plot(xs, ys, color=self.colours.ink, lw=1 + 2 * is_double, zorder=_LINES, **style)
        if is_double:
            self.axes.plot(xs, ys, color=self.colours.paper, lw=1, zorder=_LINES)

    def text(self, x: float, y: float, text: str, align: str = "center") -> None:
        font = {"size": _POINTS * self.scale, "color": self.colours.ink, "parse_math": False}
        self.axes.text(x, y, text, ha=align, va="center", zorder=_TEXT, **font)

    def shape(self, kind: str, colour: str, *geometry: Any) -> None:
        from matplotlib import patches

        patch = getattr(patches, kind)(*geometry, fc=colour, ec=self.colours.ink, zorder=_SHAPES)
        self.axes.add_patch(patch)

    def box(self, x: float, mark: Mark) -> None:
        """One for each run of neighbouring rows, so that it hides no wire that it leaves alone."""
        rows, width = set(mark.targets), _width(mark)
        is_result = isinstance(mark.item, MeasurementProcess | MidMeasure)
        colour = self.colours.paper if is_result else self.colours.box
        for top in sorted(row for row in rows if row - 1 not in rows):
            bottom = next(row for row in range(top, max(rows) + 1) if row + 1 not in rows)
            corner = x - width / 2, top - _BOX / 2
            self.shape("Rectangle", colour, corner, width, bottom - top + _BOX)
            self.text(x, (top + bottom) / 2, _caption(mark))

    def mark(self, x: float, mark: Mark) -> None:
        if isinstance(mark.item, Barrier):
            for row in mark.targets:
                self.line([x, x], [row - 0.5, row + 0.5], linestyle="dashed")
            return
        if len(mark.span) > 1:
            self.line([x, x], [mark.span[0], mark.span[-1]])
        for row, value in mark.controls.items():
            self.shape("Circle", self.colours.ink if value else self.colours.paper, (x, row), 0.08)
        if isinstance(mark.item, SWAP):
            for row in mark.targets:
                for slope in (0.15, -0.15):
                    self.line([x - 0.15, x + 0.15], [row - slope, row + slope])
        elif isinstance(mark.item, PauliX) and mark.controls:
            (row,) = mark.targets
            self.shape("Circle", "none", (x, row), 0.22)
            self.line([x, x], [row - 0.22, row + 0.22])
        else:
            self.box(x, mark)


def _paint(diagram: Diagram, figure: Any, colours: _Colours, show_wire_labels: bool) -> Any:
    widths = [max(map(_width, marks)) + _GAP for marks in diagram.columns]
    edges = list(accumulate(widths, initial=_GAP))
    centres = [edge + width / 2 for edge, width in zip(edges, widths, strict=False)]
    names = [str(wire) * show_wire_labels for wire in diagram.wires]
    left, right = -_LETTER * max(map(len, names), default=0) - 2 * _GAP, edges[-1] + _GAP
    extent = (right - left) * _INCHES, (diagram.height + 0.5) * _INCHES
    scale = min(1, _LARGEST_FIGURE / max(extent))
    figure.set_size_inches(extent[0] * scale, extent[1] * scale)
    figure.set_facecolor(colours.paper)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(diagram.height - 0.25, -0.75))
    axes.set_axis_off()
    canvas = _Canvas(axes, colours, scale)
    for row, name in enumerate(names):
        canvas.line([0, edges[-1]], [row, row])
        canvas.text(-_LETTER, row, name, "right")
    for line in diagram.lines.values():
        canvas.line([centres[line.first], centres[line.last]], [line.row] * 2, is_double=True)
    for x, marks in zip(centres, diagram.columns, strict=True):
        for mark in marks:
            rows = [diagram.lines[k].row for k in mark.reads + mark.writes]
            if rows and mark.span:
                canvas.line([x, x], [mark.span[-1], max(rows)], is_double=True)
                for row in rows:
                    canvas.shape("Circle", colours.ink, (x, row), 0.06)
            canvas.mark(x, mark if mark.span else mark._replace(targets=rows))
    return axes


def draw_mpl(
    qnode: Any,
    wire_order: Any = None,
    show_all_wires: bool = False,
    decimals: int | None = None,
    style: str | None = None,
    *,
    fig: Any = None,
    show_wire_labels: bool = True,
    level: Any = "gradient",
) -> Callable[..., tuple[Any, Any]]:
    """Like `draw`, but the function returns a Matplotlib figure and its axes.

    `style` may be `"black_white"`, `"black_white_dark"` or `"pennylane"`. It draws into `fig` if
    that is given. It needs the extra `plait[plot]`.
    """
    require_extra("matplotlib", "plot", "draw_mpl")
    if style not in _STYLES:
        raise ArgumentError(f"style is one of {', '.join(map(repr, _STYLES))}, not {style!r}.")

    def drawing(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        from matplotlib import pyplot

        parts = wires_and_script(qnode, args, kwargs, level, wire_order, show_all_wires)
        diagram, figure = Diagram(*parts, decimals), fig or pyplot.figure()
        return figure, _paint(diagram, figure, _STYLES[style], show_wire_labels)

    return drawing
