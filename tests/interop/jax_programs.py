"""JAX functions that between them use every primitive that has a rule, and their arguments."""

from functools import partial

import jax
import jax.ad_checkpoint
import jax.experimental
import jax.extend
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax, random

rng = np.random.default_rng(0)
PROGRAMS = {}


def normal(*shape, dtype=np.float32):
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if dtype == np.complex64 else x).astype(dtype)


def program(*arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return register


def present(module, names):
    """The newest JAX has more functions than the oldest."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


EDGES = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 3.5, 0.3, 7, -20, 1e-3, np.inf, -np.inf, np.nan])
INTEGERS = np.int32([0, 1, -1, 7, -7, 31, 32, 33, 2**31 - 1, -(2**31), 100, -3, 5, 2])


@program(EDGES)
def functions_of_one_real(x):
    names = """abs neg sign floor ceil round sqrt rsqrt cbrt square exp exp2 expm1 log log1p sin cos
        tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc erf_inv logistic is_finite
        bessel_i0e bessel_i1e stop_gradient log2 log2p1 exp2m1 asinpi acospi atanpi sinpi cospi"""
    even = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    return [f(x) for f in present(lax, names)], even, x**3, x**-2, 1 / lax.sign(x), jnp.copy(x)


@program(np.float32([0.1, 0.7, 1, 2.5, 9, -0.3, -4.6, 0, -2]), np.float32([0.2, 0.9] * 4 + [0.5]))
def special_functions(x, u):
    a = abs(x) + 0.5
    incomplete = lax.igamma(a, 3 * u), lax.igammac(a, u), lax.betainc(a, a[::-1], u)
    slope = lax.igamma_grad_a(a, 3 * u)
    others = lax.polygamma(2.0, a), lax.zeta(a + 1, u), jsp.special.ndtri(u), jsp.special.expi(a)
    return (
        lax.lgamma(x),
        lax.digamma(x),
        incomplete,
        slope,
        others,
        [f(u / 3) for f in present(lax, "tanpi")],
    )


@program(EDGES[:, None], EDGES[None])
def functions_of_two_reals(x, y):
    names = "add sub mul div rem max min atan2 atan2pi pow eq ne lt le gt ge complex"
    fused = [f(x, y, x) for f in present(lax, "fma fmuladd")]
    ordered = jnp.searchsorted(jnp.sort(x[:, 0]), y[0]), lax.nextafter(x + 3, y)[2:6]
    return [f(x, y) for f in present(lax, names)], lax.clamp(-1.0, x, 2.0), fused, ordered


@program(np.concatenate([EDGES, -EDGES]))
def largest_of_nans_and_zeros(x):
    return lax.top_k(x, 28), lax.top_k(x.reshape(4, 7).astype("float16"), 2, axis=0)


@program(EDGES, INTEGERS > 1)
def products_with_masks(x, mask):
    return x * mask, ~mask * x, jnp.inf * mask, x[-1] * mask[0], x * mask[0], x * mask[:, None]


@program(INTEGERS[:, None], INTEGERS[None])
def functions_of_integers(x, y):
    names = """add sub mul div rem max min bitwise_and bitwise_or bitwise_xor shift_left mulhi
        shift_right_logical shift_right_arithmetic"""
    pairs = [(x.astype(t), y.astype(t)) for t in ("int32", "uint32", "int8")]
    unary = lax.clz(x), lax.population_count(x), ~x, lax.sign(x), abs(x), x**3, 1.5 ** (y % 9)
    return [f(*pair) for f in present(lax, names) for pair in pairs], unary, x // y, x % y


@program(normal(5, dtype=np.complex64), normal(5, dtype=np.complex64))
def functions_of_complex_numbers(z, w):
    names = "abs sign real imag conj exp log sqrt rsqrt sin tanh log1p expm1 square"
    pairs = z / w, z**w, z**2.5, jnp.maximum(z, w), z < w, jnp.sort(z), jnp.max(z), z == w
    return [f(z) for f in present(lax, names)], pairs, lax.conj(z.real)


@program(EDGES * 1e9, INTEGERS)
def conversions(x, n):
    to = [
        v.astype(t)
        for v in (x, n)
        for t in ("int8", "uint8", "int32", "uint32", "bool", "complex64")
    ]
    bits = [lax.bitcast_convert_type(n, t) for t in ("uint32", "uint8", "int32")]
    rounded = [
        lax.reduce_precision(x / 3e7, *widths) for widths in [(5, 10), (8, 7), (4, 3), (8, 23)]
    ]
    return to, bits, lax.bitcast_convert_type(bits[1], "int32"), rounded


@program(normal(2, 3, 4))
def shapes(x):
    moved = x.T, x.reshape(4, 6), lax.reshape(x, (6, 4), (2, 0, 1)), x[::-1, :, ::-2], x[1, 1:, ::3]
    joined = jnp.concatenate([x, x], 1), jnp.stack([x, -x], 2), jnp.tile(x, (2, 1, 2))
    parts = jnp.split(x, [1], 2), jnp.unstack(x, axis=1), x[:1].squeeze(0), x[:, :0].sum(1)
    padded = lax.pad(x, 7.0, [(1, 0, 1), (-1, 2, 0), (0, -1, 2)])
    spread = jnp.broadcast_to(x[:, :1], (5, 2, 3, 4)), lax.broadcasted_iota("float32", (2, 3), 1)
    chosen = lax.select_n((x > 0).astype(int) + (x > 1), x, -x, 2 * x), jnp.where(x > 0, x, 0)
    same = lax.optimization_barrier(x), jax.device_put(x), jax.ad_checkpoint.checkpoint_name(x, "x")
    return moved, joined, parts, padded, spread, chosen, same, lax.empty((0,), "int32")


@program(normal(5, 6, 14), np.int32([[0, 4, -1], [7, 2, -9]]), np.int32(3))
def reads(x, i, k):
    modes = [x.at[i].get(mode=mode) for mode in ("clip", "fill", "promise_in_bounds")]
    plain = x[i], x[:, i], x[i, 1:4, i], x[..., i], x[k], x[:, k], x[k, k, 9 * k], x[1:3, k, i[0]]
    windows = lax.dynamic_slice(x, (k, -k, 2 * k), (2, 6, 9)), lax.dynamic_slice_in_dim(x, k, 1)
    mapped = jax.vmap(lambda j: lax.dynamic_slice(x, (j, 1, j), (2, 2, 3)))(i[0])
    along = (
        jnp.take_along_axis(x, i[:1, None].repeat(5, 0), 2),
        jax.vmap(lambda r, j: r[j])(x[:2], i),
    )
    return modes, plain, windows, mapped, along, jnp.take(i, i), x.at[:, 9 * k].get(mode="fill")


@program(normal(5, 6, 14), np.int32([0, 4, -2, 7, 2]), np.int32(3))
def writes(x, i, k):
    methods = ["set", "add", "subtract", "multiply", "min", "max"]
    rows = [getattr(x.at[i], name)(x[::-1]) for name in methods]
    repeated = x.at[i // 3].add(x), x.at[:, i // 3].multiply(1.5), x.at[i // 3, 2].apply(jnp.cos)
    parts = x.at[k].set(1), x.at[:, 3 * k].set(2), x.at[k, 1:3].add(1), x.at[1:3, ::2].set(0)
    clipped = x.at[5 * k, i].set(3, mode="clip"), x.at[i, i, i].max(0.5), x.at[9 * k].set(0)
    windows = (
        lax.dynamic_update_slice(x, x[:2, :3], (k + 1, -k, k)),
        lax.dynamic_update_index_in_dim(x, x[0], k, 0),
    )
    mapped = (
        jax.vmap(lambda row, j: row.at[j].set(-1))(x, i),
        jax.vmap(lambda r, j: lax.dynamic_update_slice(r, r[:2, :5], (j, j)))(x, i),
    )
    return rows, repeated, parts, clipped, windows, mapped, jax.ops.segment_sum(x, i, 3)


@program(normal(3, 20), rng.integers(0, 4, (3, 20)).astype(np.int32))
def reductions(x, n):
    folds = [
        f(v, 1)
        for f in (jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.argmax, jnp.argmin)
        for v in (x, n)
    ]
    bits = [f(v, (0,)) for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor) for v in (n, n > 0)]
    names = "cumsum cumprod cummax cummin cumlogsumexp"
    running = [f(x, axis, reverse=bool(axis)) for f in present(lax, names) for axis in (0, 1)]
    both = lax.reduce(
        (x, n), (-np.inf, 0), lambda a, b: (jnp.maximum(a[0], b[0]), a[1] + b[1]), (1,)
    )
    ordered = jnp.sort(x, 0), jnp.argsort(n), lax.sort((n, x, n), num_keys=2), lax.top_k(n, 5)
    return (
        folds,
        bits,
        running,
        both,
        ordered,
        lax.approx_min_k(x, 3),
        jnp.median(x),
        jax.nn.softmax(x),
    )


@program(np.floor(normal(2, 7, 6)))  # With ties.
def windows(x):
    def pooled(x, start, combine):
        return lax.reduce_window(x, start, combine, (1, 3, 2), (1, 2, 1), "SAME")

    pools = [
        partial(pooled, start=s, combine=f)
        for s, f in [(0.0, lax.add), (-np.inf, lax.max), (np.inf, lax.min)]
    ]
    slopes = [jax.grad(lambda x, f=f: (f(x) ** 2).sum())(x) for f in pools]
    untied = x + jnp.sin(jnp.arange(42).reshape(7, 6))  # XLA's two modes break ties differently.
    tangent = jax.jvp(pools[1], (untied,), (x,))[1]
    dilated = lax.reduce_window(
        x, 0.0, lax.add, (1, 2, 2), (1, 1, 1), "VALID", (1, 2, 1), (1, 1, 2)
    )
    return [f(x) for f in pools], slopes, tangent, dilated, pooled(x, 1.0, lax.mul)


@program(normal(2, 4, 7, 6), normal(6, 2, 3, 2), np.int32([1, 0, 6]))
def products(x, w, groups):
    def convolved(x, w):
        return lax.conv_general_dilated(x, w, (2, 1), "SAME", None, (1, 2), feature_group_count=2)

    slopes = jax.grad(lambda *a: (convolved(*a) ** 2).sum(), (0, 1))(x, w)
    dots = (
        jnp.einsum("abcd,deba->aec", x[:, :3], w),
        (x > 0) @ (w[:, 0, 0] > 0),
        x[0, 0] @ x[0, 0, 0],
    )
    wider = lax.dot(
        groups.astype("int8") * 50, groups.astype("int8"), preferred_element_type="int32"
    )
    ragged = lax.ragged_dot(x[0, 0], w.reshape(3, 6, 4), groups)
    spectra = jnp.fft.fft2(x), jnp.fft.ifft(x), jnp.fft.rfft2(x), jnp.fft.irfft(x * 1j + 1, 9)
    return (
        convolved(x, w),
        slopes,
        dots,
        wider,
        ragged,
        spectra,
        jnp.convolve(x[0, 0, 0], w[0, 0, 0]),
    )


def _factorizations(a, b):
    square, hermitian = a[:, :4] + 3 * jnp.eye(4), a.mT.conj() @ a + jnp.eye(4)
    (w, v), (u, s, vh) = jnp.linalg.eigh(hermitian), jnp.linalg.svd(a, full_matrices=False)
    spectral = w, v * w[:, None] @ v.mT.conj(), s, u * s[:, None] @ vh, jnp.linalg.svdvals(a)
    factors = jnp.linalg.cholesky(hermitian), lax.linalg.lu(a), jnp.linalg.qr(a, "complete")
    solved = jnp.linalg.solve(square, b), jnp.linalg.slogdet(square), jsp.linalg.expm(square / 4)
    triangular = [
        lax.linalg.triangular_solve(
            square, b @ b.mT, left_side=k < 2, lower=k == 1, transpose_a=k > 0, conjugate_a=k == 2
        )
        for k in range(3)
    ]
    packed, taus = jnp.linalg.qr(a, "raw")
    reflected = [
        lax.linalg.ormqr(packed.mT, taus, a if left else a.mT, left=left, transpose=flip)
        for left in (True, False)
        for flip in (True, False)
    ]
    bands = (square[..., 0].at[:, 0].set(0), 9 + square[..., 1], square[..., 2].at[:, -1].set(0))
    others = (
        lax.linalg.householder_product(packed.mT, taus),
        lax.linalg.tridiagonal_solve(*bands, b),
    )
    values, vectors = jnp.linalg.eig(square)
    residual = square @ vectors - vectors * values[:, None] + 1, jnp.sort(abs(values))
    rows = lax.linalg.lu_pivots_to_permutation(factors[1][1], 5)
    return spectral, factors, solved, triangular, reflected, others, residual, rows


@program(normal(2, 5, 4), normal(2, 4, 3))
def real_factorizations(a, b):
    return (
        _factorizations(a, b),
        jsp.linalg.qr(a[0], pivoting=True),
        jnp.linalg.lstsq(a[0], a[1])[0],
    )


@program(normal(2, 5, 4, dtype=np.complex64), normal(2, 4, 3, dtype=np.complex64))
def complex_factorizations(a, b):
    return _factorizations(a, b)


@program(np.int32(-5))
def random_bits(seed):
    key = random.key(seed)
    keys = random.split(key, (2, 3))
    bits = [random.bits(key, (2, 19), t) for t in ("uint8", "uint16", "uint32")]
    mapped = jax.vmap(lambda k, n: random.bits(random.fold_in(k, n), (2,)))(keys[1], jnp.arange(3))
    raw = random.split(random.PRNGKey(seed)), random.key_data(jnp.where(seed > 0, keys, keys[::-1]))
    hashed = jax.extend.random.threefry_2x32(raw[0][0], jnp.arange(5, dtype="uint32"))
    return bits, mapped, raw, hashed, random.clone(keys.T), random.permutation(key, 30)


@program(np.float32([0.3, 4, 20]))
def random_draws(a):
    key = random.key(1)
    simple = [
        f(key, (40,)) for f in (random.uniform, random.normal, random.exponential, random.gumbel)
    ]
    shaped = random.gamma(key, a), random.poisson(key, a), random.randint(key, (9,), -3, 900)
    return (
        simple,
        shaped,
        jax.grad(lambda a: random.gamma(key, a).sum())(a),
        random.categorical(key, a / 9),
    )


@jax.custom_jvp
def _with_jvp(x):
    return jnp.sin(x)


@jax.custom_vjp
def _with_vjp(x):
    return jnp.cos(x)


_with_jvp.defjvp(lambda x, t: (_with_jvp(*x), 3 * t[0]))
_with_vjp.defvjp(lambda x: (_with_vjp(x), x), lambda x, g: (x * g,))


@program(normal(5, 3), np.int32(7))
def control_flow(x, n):
    scans = [
        lax.scan(lambda c, r: (c * 0.5 + r, c.sum()), x[0], x, reverse=flag)
        for flag in (False, True)
    ]
    halved = jax.vmap(lambda r: lax.while_loop(lambda v: abs(v).sum() > 0.4, lambda v: v / 2, r))(x)
    counted = lax.fori_loop(0, n, lambda i, v: v + i, x), lax.scan(lambda c, _: (c, c), n, length=0)
    chosen = [lax.switch(k, [jnp.sin, jnp.cos, jnp.exp], x) for k in (n, -n, n - 6)]
    own = lax.platform_dependent(x, cuda=jnp.sin, default=jnp.cos)
    ruled = jax.grad(lambda x: jax.checkpoint(lambda y: _with_jvp(y) * _with_vjp(y))(x).sum())(x)
    solved = jsp.sparse.linalg.cg(lambda v: x.T @ x @ v + v, x[0])[0]
    composite = lax.composite(lambda y: y + 1, "example.next")(x)
    return scans, halved, counted, chosen, own, ruled, _with_vjp(x), solved, composite


@program(normal(3))
def callbacks(x):
    doubled = jax.pure_callback(lambda y: 2 * np.asarray(y), x, x)
    jax.debug.callback(lambda y: None, x)
    jax.debug.print("", ordered=True)
    return doubled, jax.experimental.io_callback(lambda y: np.float64(y[0]), x[0], doubled)


@program(normal(4))
def references(x):
    ref = jax.new_ref(x)
    ref[1] += 2
    lax.fori_loop(0, 3, lambda i, _: ref.__setitem__(i, ref[i + 1]), None)
    return ref[...]
