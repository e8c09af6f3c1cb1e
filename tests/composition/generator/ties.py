"""Statements in which one bit decides: grids, equal operands, and sums that order changes.

What they compare is made by `+ - * / sqrt` alone, so NumPy takes the same decisions. It depends on
the integers and not on the arrays, or is a tie at any value of those, so differences stay smooth.
"""

from tests.composition.generator.statements import (
    is_filled,
    kind,
    replaced,
    saving,
    simple,
    sized_by_data,
)
from tests.composition.generator.writer import MOST_STEPS, along


def spacing(b):
    """A step that the compiler does not know, and that has no short binary form."""
    return f"(({b.integer()} + 1) * {b.either(0.1, 0.3, 0.7, 0.01)})"


def grid_and_point(b, count):
    """The names of a grid, which has another use too, and of a number that ties with a point."""
    b.note("ties")
    step, grid, point = (b.program.name(prefix) for prefix in "hgt")
    b.write(f"{step} = {spacing(b)}")
    b.write(f"{grid} = xp.arange({count}) * {step}")
    b.write(f"{point} = {b.either(b.random.randint(0, 12), f'({count} // 2)')} * {step}")
    b.define(f"wave({grid})", (count,))
    return grid, point


def against(b, x, y):
    return b.either(f"{x} - {y} > 0", f"{x} - {y} >= 0", f"{y} - {x} != 0", f"{x} + -{y} < 0")


@kind(simple, 2)
def choice_on_a_grid(b):
    x, axis = b.pick_axis()
    mask = f"({against(b, *grid_and_point(b, x.shape[axis]))})"
    if b.either(True, False):
        sized_by_data(b, f"{x}{along(axis, mask)}", x.shape, axis)
    else:
        lined_up = ", ".join(":" if a == axis else "None" for a in range(len(x.shape)))
        b.define(f"xp.where({mask}[{lined_up}], {x}, -0.5 * {x})", x.shape)


@kind(simple)
def nearest_on_a_grid(b):
    x, axis = b.pick_axis(is_filled)
    grid, point = grid_and_point(b, x.shape[axis])
    index = f"xp.{b.either('argmin(', 'argmax(-')}abs({grid} - {point} * {b.either(1, 0.9)}))"
    b.define(f"{x}{along(axis, index)}", replaced(x.shape, axis))


@kind(simple)
def equal_operands(b):
    """A gather hides from the compiler that the two are equal."""
    b.note("ties")
    x, axis = b.pick_axis(is_filled)
    twin = f"{x}{along(axis, f'xp.arange({x.shape[axis]}) + {b.integer()} // 5')}"
    gap = b.either(f"{x} * {x} - {twin} * {twin}", f"xp.sin({x}) - xp.sin({twin})")
    b.define(f"xp.where({gap} == 0, {x}, 1 - {x})", x.shape)


@kind(simple)
def folded_and_computed(b):
    b.note("ties")
    x, name = b.pick(), b.either("sin", "exp", "log", "tanh", "arctan", "cbrt")
    number = b.random.randint(1, 300) / 97
    tie = f"xp.{name}({number}) == xp.{name}({number} + {b.integer()} // 5)"
    b.define(f"xp.where({tie}, {x}, 1 - {x})", x.shape)


@kind(simple, 2)
def switch_in_time(b):
    """The backward loop computes the time again."""
    b.note("ties", "control flow")
    x, steps = b.pick(), b.either(7, 20)
    if b.steps * steps <= MOST_STEPS:
        step, i, name = (b.program.name(prefix) for prefix in "hif")
        b.write(f"{step} = {spacing(b)}")
        test = against(b, f"{i} * {step}", f"{b.random.randint(1, 6)} * {step}")
        b.write(
            f"{name} = lambda {i}, a: xp.where({test}, 0.95, 0.8) * a + 0.1 * wave({i} * {step})"
        )
        b.define(f"fori_loop(0, {steps}, {name}, {x}{saving(b)})", x.shape)


@kind(simple)
def extreme_carry(b):
    """In any order but that of the steps, these overflow, underflow or round otherwise."""
    b.note("extreme magnitudes", "control flow")
    one = f"(1.0 + {b.integer()} // 5)"
    operator, start, term, steps, scale = b.either(
        ("*", "0.0", 1.2, 5000, 1),
        ("*", "1e300", 0.5, 1500, 1e151),
        ("*", "1e-300", 2.0, 1500, 1e-152),
        ("+", "2.0**53", 1.0, 300, 1),
        ("-", "1e308", 1e306, 250, 1e-308),
    )
    terms = f"xp.full({steps}, {term}) * {one}"
    last = f"scan(lambda c, x: (c {operator} x, x), {start} * {one}, {terms})[0]"
    change = f"({last} - {start})" if operator == "+" else last
    x = b.pick()
    b.define(f"{x} * (1 + wave({change} * {scale})) / 2", x.shape)


@kind(simple)
def long_narrow_axis(b):
    if b.steps > 3:
        return
    b.note("long float32 axes", "mixed dtypes")
    x, count = b.pick(), 400_000
    terms = f"xp.full(({count}, 2), (0.1 + {b.integer()} // 5)).astype(single)"
    total = b.either(
        f"xp.sum({terms}, 0)[1]",
        f"xp.cumsum({terms}, 0)[-1, 0]",
        f"({terms}.T @ {terms})[0, 1] * 10",
        f"at(xp.zeros(2, single))[xp.arange({count}) // {count}].add({terms}[:, 0])[0]",
    )
    b.define(f"{x} * ((({total}).astype(float) * 10 / {count} - 1) * 4 + 1)", x.shape)
