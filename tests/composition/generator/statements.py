"""The kinds of statement that a generated function is made of. Each keeps its values near 1."""

from tests.composition.generator.writer import (
    DEEPEST,
    MOST_STEPS,
    Block,
    Program,
    Value,
    along,
    elements,
    spelled,
)
from tests.quantum.oracles.generated import VARIANTS

simple, nesting = [], []


def kind(group, weight=1):
    return lambda statement: group.extend([statement] * weight)


def is_filled(extent):
    return isinstance(extent, int) and extent > 0


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def filled(block, low=0, high=3):
    for _ in range(block.random.randint(low, high)):
        if block.program.budget > 0:
            block.program.budget -= 1
            flat, nested = block.program.statements
            block.random.choice(flat + nested * (block.depth <= DEEPEST))(block)
    return block


def sized_by_data(block, code, shape, axis):
    """Define a value whose extent along `axis` is only known at run time."""
    block.note("run-time sizes")
    name = block.program.name("v")
    block.write(f"{name} = {code}")
    return block.admit(Value(name, replaced(shape, axis, f"{name}.shape[{axis}]")))


@kind(simple, 4)
def elementwise(b):
    x = b.pick()
    y = b.like(b.either(x.shape, x.shape, x.shape[1:], ()))
    code = b.either(
        f"xp.sin({x} + {y})",
        f"{x} * xp.tanh({y})",
        f"{x} - 0.5 * {y}",
        f"{x} / (1.5 + {y} ** 2)",
        f"xp.exp(-{x} * {x})",
        f"wave({x} ** 2 * {y})",
        f"xp.maximum({x}, 0.7 * {y} + 0.013)",
        f"xp.where({x} > {b.threshold():.4f}, {y}, -{x})",
    )
    b.define(code, x.shape)


@kind(simple, 2)
def other_dtype(b):
    b.note("mixed dtypes")
    x = b.pick()
    y = b.like(x.shape)
    code = b.either(
        f"(wave({x}.astype(single)) * {y}.astype(single)).astype(float)",
        f"((1j * {x} - 0.3) / ({y} + 1.5j)).imag",
        f"{y} * (({x} > {b.threshold():.4f}).astype('int8') * 3 - 1) / 2",
        f"{y} * (xp.floor(2 * {x} + 0.371).astype('int32') % 3) / 2",
    )
    b.define(code, x.shape)


@kind(simple, 3)
def reduction(b):
    x, axis = b.pick_axis()
    rest = replaced(x.shape, axis)
    b.define(
        *b.either(
            (f"total({x}, {axis})", rest),
            (f"xp.max({x}, {axis}, initial=-0.517)", rest),
            (f"total({x})", ()),
            (f"xp.cumsum({x}, {axis}) / (1 + {x}.shape[{axis}])", x.shape),
            (f"{x} - xp.expand_dims(total({x} ** 2, {axis}), {axis}) / 3", x.shape),
            (f"xp.prod(1 + wave({x}) / (1 + {x}.shape[{axis}]), {axis})", rest),
            (f"xp.sort({x}, {axis})", x.shape),
        )
    )


@kind(simple, 2)
def product(b):
    x = b.pick_axis()[0]
    summed = x.shape[-1]
    batch = x.shape[:1] if len(x.shape) == 3 and b.either(True, False) else ()
    columns = (b.either(*b.program.extents, 6),) if batch else b.either((), (6,), (summed,), (12,))
    if elements((summed, *columns)) > 5000 or elements((*x.shape[:-1], *columns)) > 5000:
        batch = columns = ()
    y = b.like((*batch, summed, *columns))
    b.define(f"({x} @ {y}) / (1 + {summed})", x.shape[:-1] + columns)


@kind(simple, 3)
def rearrangement(b):
    x, axis = b.pick_axis()
    n = x.shape[axis]
    flat = elements(x.shape) if all(isinstance(d, int) for d in x.shape) else f"{x}.size"
    options = [
        (f"{x}.T", x.shape[::-1]),
        (f"xp.moveaxis({x}, {axis}, 0)", (n, *replaced(x.shape, axis))),
        (f"{x}{along(axis, '::-1')}", x.shape),
        (f"{x}.ravel()", (flat,)),
        (f"{x}.reshape({spelled(x.shape[::-1])})", x.shape[::-1]),
        (f"xp.roll({x}, 1, {axis})", x.shape),
    ]
    if isinstance(n, int):
        start, step = b.random.randint(0, 2), b.either(1, 1, 2, 3)
        part = replaced(x.shape, axis, len(range(start, n, step)))
        options += [(f"{x}{along(axis, f'{start}::{step}')}", part)] * 2
    b.define(*b.random.choice(options))


@kind(simple, 2)
def outer_combination(b):
    x, y = b.pick(lambda v: 1 <= len(v.shape) <= 2), b.pick(lambda v: len(v.shape) == 1)
    if x and y and elements(x.shape + y.shape) <= b.program.most_elements:
        b.define(f"wave({x}[..., None] {b.either('*', '-')} {y})", x.shape + y.shape)


@kind(simple)
def stencil(b):
    x, axis = b.pick_axis(is_filled)
    borders = tuple((1, 1) if a == axis else (0, 0) for a in range(len(x.shape)))
    padded = b.define(f"xp.pad({x}, {borders})", replaced(x.shape, axis, x.shape[axis] + 2))
    ahead, behind, inner = (along(axis, part) for part in ("2:", ":-2", "1:-1"))
    smoothed = b.define(f"0.5 * ({padded}{ahead} + {padded}{behind})", x.shape)
    b.define(f"at({padded}){inner}.set({smoothed} * {x})", padded.shape)


@kind(simple)
def circuit(b):
    b.note("circuits")
    b.define(f"circuit({b.either(*VARIANTS)!r}, {b.like((3,))}, {b.integer()})", (3,))


@kind(simple)
def linear_system(b):
    n = b.either(2, 3, 6)
    matrix = f"2 * xp.eye({n}) + wave({b.like((n, n))}) / {n}"
    b.define(f"xp.linalg.solve({matrix}, {b.like((n,))})", (n,))


@kind(simple)
def concatenation(b):
    x, axis = b.pick_axis()
    n, more = x.shape[axis], b.either(1, 2, x.shape[axis])
    parts = b.random.sample([x.code, b.like(replaced(x.shape, axis, more))], 2)
    extent = n + more if isinstance(n, int) else f"({n} + {more})"
    b.define(f"xp.concatenate([{', '.join(parts)}], {axis})", replaced(x.shape, axis, extent))


def some_index(b, x, axis):
    """An index into an axis of static size, and the shape of the part that it selects."""
    n, i, count = x.shape[axis], b.integer(), b.either(2, 5, 20)
    start = b.random.randint(0, min(2, n))
    index, *extent = b.either(
        (f"{i} % {n}",),
        (f"-1 - {i} % {n}",),
        (f"(xp.arange({count}) * 3 + {i}) % {n}", count),
        (f"{start}::2", len(range(start, n, 2))),
        (f"xp.argmax({b.like((n,))} > {b.threshold():.4f})",),
        (f"{start}:{n - 1}", max(n - 1 - start, 0)),
        (f"xp.cumsum({b.like((count,))} > {b.threshold():.4f}) % {n}", count),
    )
    return along(axis, index), replaced(x.shape, axis, *extent)


@kind(simple, 2)
def read(b):
    x, axis = b.pick_axis(is_filled)
    index, shape = some_index(b, x, axis)
    b.define(f"{x}{index}", shape)


@kind(simple, 3)
def update(b):
    x, axis = b.pick_axis(is_filled)
    index, shape = some_index(b, x, axis)
    method = b.either("set", "set", "add", "add", "max")
    new = b.either(b.like(shape), f"wave({x}{index})")
    if b.random.random() < 0.15:
        index = f"[{b.like(x.shape)} > {b.threshold():.4f}]"
        new = b.either(b.like(()), f"wave({x}{index})")
    b.define(f"at({x}){index}.{method}(0.4 * {new} + 0.011)", x.shape)


@kind(simple)
def dynamic_window(b):
    x, axis = b.pick_axis(is_filled)
    shape = replaced(x.shape, axis, b.random.randint(1, x.shape[axis]))
    if b.either(True, False):
        b.define(f"dynamic_slice_in_dim({x}, {b.integer()}, {shape[axis]}, {axis})", shape)
    else:
        b.define(
            f"dynamic_update_slice_in_dim({x}, {b.like(shape)}, {b.integer()}, {axis})", x.shape
        )


@kind(simple, 3)
def run_time_size(b):
    x, axis = b.pick_axis()
    mask, i = f"{b.like(x.shape[axis : axis + 1])} > {b.threshold():.4f}", b.integer()
    sized_by_data(
        b,
        *b.either(
            (f"{x}{along(axis, mask)}", x.shape, axis),
            (f"{x}[{x} > {b.threshold():.4f}]", (0,), 0),
            (f"{x}{along(axis, b.either(f':{i}', f'{i}:', f'1:{i} * 9:2'))}", x.shape, axis),
            (f"wave(xp.arange({i} * {b.either(1, 11)}) + total({x}))", (0,), 0),
        ),
    )


@kind(simple)
def window_of_unproven_size(b):
    x, axis = b.pick_axis(is_filled)
    width = b.random.randint(2, max(2, x.shape[axis]))
    if width <= x.shape[axis]:
        b.note("run-time sizes")
        start = f"{b.integer()} % {x.shape[axis] - width + 1}"
        b.define(f"{x}{along(axis, f'{start}:{start} + {width}')}", replaced(x.shape, axis, width))


@kind(simple)
def ruled(b):
    x, function = b.pick(), b.either("sine_by_jvp", "tanh_by_vjp", "sine_on_host")
    b.note("custom rules", *["callbacks"] * (function == "sine_on_host"))
    b.define(f"{function}({x})", x.shape)


@kind(simple)
def effect(b):
    if not b.is_pure and b.steps < MOST_STEPS:
        b.note("callbacks")
        b.write(f"tally({b.integer()})")


def next_carry(inner, carry):
    """A contraction of `carry`, or an update of a part of it."""
    axes = [axis for axis, n in enumerate(carry.shape) if is_filled(n)]
    if axes and inner.random.random() < 0.4:
        index, shape = some_index(inner, carry, inner.random.choice(axes))
        read = inner.either(f"{carry}{index}", f"total({carry} ** 2)")
        new = f"0.5 * wave({read} + {inner.result(shape)})"
        return f"at({carry}){index}.{inner.either('set', 'add')}({new})"
    change = f"0.3 * wave({inner.result(carry.shape)})"
    return inner.either(f"0.6 * {carry} + {change}", f"{carry} + 0.3 * {change}", change)


def saving(b):
    return b.either("", "", "", ", checkpoint=True")


def stretch(b):
    """A factor for a loop's steps, so that some loops have more steps than checkpoints."""
    return b.either(1, 1, 7) if 7 * 3 * b.steps <= MOST_STEPS else 1


def some_bounds(b, factor):
    return b.either(f"0, {3 * factor}", f"0, {b.integer()} * {factor}", f"{b.integer()}, 4")


@kind(nesting, 2)
def counted_loop(b):
    b.note("control flow")
    x, i, factor = b.pick(), b.program.name("i"), stretch(b)
    bounds = some_bounds(b, factor)
    name, inner, (carry,) = b.function([x.shape], [i], steps=3 * factor)
    inner.write(f"return {next_carry(filled(inner), carry)}")
    b.define(f"fori_loop({bounds}, {name}, {x}{saving(b)})", x.shape)


@kind(nesting, 2)
def open_loop(b):
    b.note("control flow")
    x, y, i, factor = b.pick(), b.pick(), b.program.name("i"), stretch(b)
    name, inner, (first, second) = b.function([x.shape, y.shape], [i], steps=3 * factor)
    swaps = x.shape == y.shape and b.either(True, False)
    other = first if swaps else inner.either(second, f"wave({second} + 1)", inner.like(y.shape))
    inner.write(f"return {i} + 1, {next_carry(filled(inner), second if swaps else first)}, {other}")
    most, ceiling = f"{b.integer()} * {factor}", b.threshold() + 0.5
    test = f"lambda s: (s[0] < {most}) & (total(s[1]) < {ceiling:.4f})"
    names = [b.program.name(prefix) for prefix in "kvv"]
    loop = f"while_loop({test}, lambda s: {name}(*s), (0, {x}, {y}){saving(b)})"
    b.write(f"{', '.join(names)} = {loop}")
    b.integers.append(names[0])
    b.admit(Value(names[1], x.shape))
    b.admit(Value(names[2], y.shape))


def resized(inner, carry, axis):
    """An expression for `carry`, changed, and with another extent along `axis`."""
    new = inner.define(f"0.5 * wave({inner.result(carry.shape)}) + 0.4 * {carry}", carry.shape)
    more = inner.shaped(new, replaced(carry.shape, axis, inner.either(1, 1, 2)))
    mask = f"{inner.shaped(new, carry.shape[axis : axis + 1])} > {inner.threshold() - 0.3:.4f}"
    longer = f"xp.concatenate([a, {more}], {axis})"
    shorter = "a" + along(axis, inner.either("1:", ":-1", "::2", mask))
    edit = inner.either(
        longer,
        shorter,
        f"xp.concatenate([{shorter}, {more}], {axis})",
        f"cond({inner.predicate()}, lambda a: {longer}, lambda a: {inner.either('a', shorter)}, a)",
    )
    return f"(lambda a: {edit})({inner.either(carry, new)})"


@kind(nesting, 2)
def resizing_loop(b):
    b.note("control flow", "carries that change size")
    (x, axis), i, factor = b.pick_axis(), b.program.name("i"), stretch(b)
    name, inner, (carry,) = b.function([replaced(x.shape, axis, None)], [i], steps=3 * factor)
    inner.write(f"return {resized(filled(inner), carry, axis)}")
    test = f"lambda s: (s[0] < {b.integer()} * {factor}) & (s[1].shape[{axis}] != 1)"
    turns = f"xp.arange({3 * factor}), reverse={b.either(False, True)}"
    code = b.either(
        f"fori_loop({some_bounds(b, factor)}, {name}, {x}{saving(b)})",
        f"while_loop({test}, lambda s: (s[0] + 1, {name}(*s)), (0, {x}){saving(b)})[1]",
        f"scan(lambda a, i: ({name}(i, a), i), {x}, {turns}{saving(b)})[0]",
    )
    sized_by_data(b, code, x.shape, axis)


def short_rows(b):
    limit = MOST_STEPS * 600 // (b.steps * b.program.most_elements) + 3
    return b.pick(lambda v: v.shape and elements(v.shape[:1]) <= limit) or b.define(
        "pattern((2,))", (2,)
    )


def row_shape(b, rows):
    shape = b.either(rows.shape[1:], (), b.pick().shape)
    return shape if elements(shape) <= 100 else ()


@kind(nesting, 2)
def scanned(b):
    b.note("control flow")
    x, rows = b.pick(), short_rows(b)
    shape, steps = row_shape(b, rows), max(1, elements(rows.shape[:1]))
    name, inner, (carry, _) = b.function([x.shape, rows.shape[1:]], steps=steps)
    inner.write(f"return {next_carry(filled(inner), carry)}, {inner.like(shape)}")
    names, reverse = [b.program.name("v") for _ in range(2)], b.either(False, True)
    b.write(f"{', '.join(names)} = scan({name}, {x}, {rows}, reverse={reverse}{saving(b)})")
    b.admit(Value(names[0], x.shape))
    b.admit(Value(names[1], (rows.shape[0], *shape)))


@kind(nesting)
def mapped(b):
    b.note("control flow")
    rows = short_rows(b)
    shape = row_shape(b, rows)
    name, inner, _ = b.function([rows.shape[1:]], steps=max(1, elements(rows.shape[:1])))
    inner.write(f"return {filled(inner, 1).result(shape)}")
    b.define(b.either(f"vmap({name})({rows})", f"map({name}, {rows})"), (rows.shape[0], *shape))


@kind(nesting, 3)
def branch(b):
    b.note("control flow")
    x, names, is_ragged = b.pick(), [], b.random.random() < 0.2
    for _ in range(b.either(2, 2, 3)):
        name, inner, (operand,) = b.function([x.shape])
        filled(inner, 0, 2)
        if is_ragged:
            inner.write(f"selected = {inner.result((b.either(3, 40),))}")
            inner.write("return selected[jit(wave)(selected * (n + 1)) > 0.013]")
        else:
            is_step = b.either(True, False)
            inner.write(
                f"return {next_carry(inner, operand) if is_step else inner.result(x.shape)}"
            )
        names.append(name)
    code = f"switch({b.integer()}, [{', '.join(names)}], {x})"
    if len(names) == 2:
        code = f"cond({b.predicate()}, {', '.join(names)}, {x})"
    if is_ragged:
        sized_by_data(b, code, (0,), 0)
    else:
        b.define(code, x.shape)


@kind(nesting, 2)
def wrapped(b):
    x, wrapper = b.pick(), b.either("jit", "checkpoint", "with_jvp", "with_vjp")
    has_rule = wrapper.startswith("with")
    b.note(*["custom rules"] * has_rule)
    shape = b.either(x.shape, b.pick().shape)
    name, inner, _ = b.function([x.shape], is_pure=has_rule)
    inner.write(f"return {filled(inner, 1).result(shape)}")
    b.define(f"{wrapper}({name})({x})", shape)


def write_function(random, budget):
    """The source of `f(x, w, n)`, the shapes of `x` and `w`, and the features that it has."""
    # A few kinds of statement meet each other more often than all of them would.
    kinds = (
        random.sample(simple, random.choice([3, 6, 20])),
        random.sample(nesting, random.choice([2, 6])),
    )
    program = Program(random, kinds, budget)
    arguments = [Value(name, program.shape()) for name in "xw"]
    block = filled(Block(program, arguments, ["n"]), 2, 7)
    static = block.pick(lambda v: all(isinstance(n, int) for n in v.shape))
    block.write(f"return {block.result(program.shape())}, {static}")
    source = "\n".join(["def f(x, w, n):", *program.lines])
    return source, tuple(x.shape for x in arguments), program.features
