"""Writes the source of a random function `f(x, w, n)`, in the names of `vocabulary`."""

import math
from typing import NamedTuple

EXTENTS = (0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 7, 8, 9, 16, 17, 33, 70, 130, 300)
MOST_STEPS, DEEPEST = 80, 3
ASSUMED_EXTENT = 8


class Value(NamedTuple):
    """A float64 array. An extent that is only known at run time is the expression that gives it."""

    code: str
    shape: tuple

    def __str__(self):
        return self.code


def elements(shape):
    return math.prod(n if isinstance(n, int) else ASSUMED_EXTENT for n in shape)


def spelled(shape):
    return f"({''.join(f'{n}, ' for n in shape)})"


def along(axis, index):
    return "[" + ":, " * axis + index + "]"


class Program:
    """What all blocks of one function share."""

    def __init__(self, random, statements, budget):
        self.random, self.statements, self.budget = random, statements, budget
        self.extents = [random.choice(EXTENTS) for _ in range(3)]
        self.most_elements = random.choice([600] * 5 + [40_000])  # Enough for threads.
        if self.most_elements > 600:
            self.extents[0] = random.choice([130, 1000, 9001])
        self.lines, self.features, self.count = [], set(), 0

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def shape(self):
        shape = [
            self.random.choice(self.extents) for _ in range(self.random.choice([0, 1, 1, 2, 2, 3]))
        ]
        while elements(shape) > self.most_elements:
            shape.pop()
        return tuple(shape)


class Block:
    """The body of a function. `steps` is about how often it runs."""

    def __init__(self, program, values, integers, depth=1, steps=1, is_pure=False):
        self.program, self.random = program, program.random
        self.values, self.integers = list(values), list(integers)
        self.depth, self.steps, self.is_pure = depth, steps, is_pure
        self.unused = []

    def write(self, line):
        self.program.lines.append("    " * self.depth + line)

    def note(self, *features):
        self.program.features.update(features)

    def either(self, *options):
        return self.random.choice(options)

    def define(self, code, shape):
        self.write(f"{(name := self.program.name('v'))} = {code}")
        return self.admit(Value(name, tuple(shape)))

    def admit(self, value):
        if elements(value.shape) <= 2 * self.program.most_elements:
            self.values.append(value)
        self.unused.append(value)
        return value

    def pick(self, fits=lambda value: True):
        """A value in scope, most likely a recent one."""
        options = [value for value in self.values if fits(value)]
        if not options:
            shape = (self.either(2, 3, 9, 70), *self.either((), (), (3,), (4, 2)))
            made = Value(self.shaped(self.pick(), shape), shape)
            return self.define(*made) if fits(made) else None
        value = self.random.choice(options + options[-2:] * 2)
        self.unused = [other for other in self.unused if other != value]
        return value

    def pick_axis(self, fits=lambda extent: True):
        value = self.pick(lambda v: any(map(fits, v.shape))) or self.define("pattern((3,))", (3,))
        return value, self.random.choice([a for a, n in enumerate(value.shape) if fits(n)])

    def shaped(self, value, shape):
        """An expression of `shape` that depends on all of `value`."""
        if value.shape == shape:
            return value.code
        shared = [n for n in shape if n in value.shape]
        if not shared:
            return f"(total({value}) * pattern({spelled(shape)}))"
        extent = self.random.choice(shared)
        others = tuple(a for a in range(len(value.shape)) if a != value.shape.index(extent))
        index = ", ".join(":" if a == shape.index(extent) else "None" for a in range(len(shape)))
        line = f"total({value}, {others})[{index}]"
        return self.either(
            f"xp.broadcast_to({line}, {spelled(shape)})", f"({line} * pattern({spelled(shape)}))"
        )

    def like(self, shape):
        alike = self.random.random() < 0.7 and any(v.shape == shape for v in self.values)
        return self.shaped(self.pick(lambda v: v.shape == shape or not alike), shape)

    def threshold(self):
        return self.random.randint(-40, 60) / 101 + 0.003

    def integer(self):
        """An expression for an integer from 0 to 4."""
        if self.random.random() < 0.3:
            return f"(xp.sum({self.pick()} > {self.threshold():.4f}) % 5)"
        return f"(({self.random.choice(self.integers)} + {self.random.randint(0, 4)}) % 5)"

    def predicate(self):
        if self.random.random() < 0.5:
            return f"{self.integer()} < 2"
        return f"total({self.pick()}) > {self.threshold():.4f}"

    def function(self, parameters, integers=(), steps=1, is_pure=False):
        """Start a nested function. Returns its name, its block and its array parameters.

        An extent of `None` in the shape of a parameter may differ from call to call.
        """
        name, values = self.program.name("f"), []
        for shape in parameters:
            own = self.program.name("a")
            extents = (f"{own}.shape[{a}]" if n is None else n for a, n in enumerate(shape))
            values.append(Value(own, tuple(extents)))
        self.write(f"def {name}({', '.join([*integers, *map(str, values)])}):")
        scope = self.values + values, [*self.integers, *integers]
        inner = Block(
            self.program, *scope, self.depth + 1, self.steps * steps, self.is_pure or is_pure
        )
        inner.unused = list(values)
        return name, inner, values

    def result(self, shape):
        """An expression of `shape` that uses whatever nothing else has used."""
        terms = [self.shaped(value, shape) for value in self.unused] or [self.like(shape)]
        self.unused = []
        return terms[0] if len(terms) == 1 else f"({' + '.join(terms)}) / {len(terms)}"
