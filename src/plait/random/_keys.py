"""Keys, and the random bits that they stand for.

A key is two 32-bit words. `key` packs them in a uint64 scalar and `PRNGKey` leaves them in a
uint32[2]. Samplers work on the packed form; functions that return keys keep the form they got.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.sizes import size_array
from plait.engine.ir import Dim, Shape
from plait.engine.ir.kinds import is_integer_or_bool, kind_of
from plait.engine.primitives.arithmetic import add, multiply
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.functions.threefry import threefry
from plait.engine.primitives.logic import bitwise_or, bitwise_xor, shift_left, shift_right
from plait.engine.primitives.shapes import Iota, broadcast, reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._promotion import to_array

PACKED, WORD = np.dtype(np.uint64), np.dtype(np.uint32)
_GENERATOR = "threefry2x32"


def _require_threefry(impl: Any, dtype: Any = None) -> None:
    for choice in (impl, dtype):
        if choice is not None and str(choice) not in (_GENERATOR, str(PACKED)):
            raise UnsupportedError(f"plait's only generator is {_GENERATOR!r}, not {choice!r}.")


def _packed(words: Array) -> Array:
    high, low = (
        converted(reshape(slice_axis(words, words.ndim - 1, k, 1), words.type.shape[:-1]), PACKED)
        for k in (0, 1)
    )
    return bitwise_or(shift_left(high, 32), low)


def _words(keys: Array) -> Array:
    shape = (*keys.type.shape, 2)
    distances = broadcast(as_array(np.array([32, 0], PACKED)), shape, [keys.ndim])
    return converted(shift_right(broadcast(keys, shape, range(keys.ndim)), distances), WORD)


def _as_keys(keys: Any) -> tuple[Array, bool]:
    """Any number of keys, packed, and whether they came as words."""
    keys = to_array(keys)
    if keys.dtype == PACKED:
        return keys, False
    if keys.dtype == WORD and keys.type.shape[-1:] == (2,):
        return _packed(keys), True
    raise DTypeError(f"expected a random key, not {keys.type}.", "Make one with random.key(seed).")


def _as_key(key: Any) -> tuple[Array, bool]:
    packed, as_words = _as_keys(key)
    if packed.ndim:
        raise ShapeError(
            f"expected one random key, not an array of keys of shape {packed.type.shape}.",
            "Pick one, or map over them with vmap.",
        )
    return packed, as_words


def one_key(key: Any) -> Array:
    """A single key of either form, packed."""
    return _as_key(key)[0]


def _integer_scalar(value: Any, role: str) -> Array:
    if type(value) is int:
        if not -(2**63) <= value < 2**64:
            raise ArgumentError(f"{role} must fit in 64 bits, which {value} does not.")
        return scalar(value % 2**64, PACKED)
    number = to_array(value).with_weak_type(False)  # Only its bits matter, so it may wrap.
    if number.ndim or not is_integer_or_bool(number.dtype):
        raise (ShapeError if number.ndim else DTypeError)(
            f"{role} must be an integer scalar, not {number.type}.",
            "Convert it with astype, and map over several with vmap.",
        )
    return number


def positions(shape: Shape) -> Array:
    """Each element's position in row-major order, as a counter for `threefry`."""
    position: Array | None = None
    stride: Dim = 1
    # A sum over the axes fuses with its consumers, where a reshaped range would not.
    for axis in reversed(range(len(shape))):
        along = Iota(shape[axis])()
        if position is None:
            position = broadcast(along, shape, [axis])
        else:
            position = add(position, broadcast(multiply(along, size_array(stride)), shape, [axis]))
        stride = stride * shape[axis]
    return scalar(0, PACKED) if position is None else converted(position, PACKED)


def hashed_positions(key: Array, shape: Shape) -> Array:
    """64 bits for each element."""
    return threefry(key, positions(shape))


def random_bits(key: Array, shape: Shape, dtype: np.dtype) -> Array:
    wide = hashed_positions(key, shape)
    return wide if dtype == PACKED else converted(bitwise_xor(shift_right(wide, 32), wide), dtype)


def subkeys(key: Array, count: int = 2) -> list[Array]:
    """What `split` gives for a packed key, as separate scalars."""
    return [threefry(key, position) for position in range(count)]


def key(seed: Any, *, impl: Any = None, dtype: Any = None) -> Array:
    """The key for an integer seed, which may be traced: a uint64 scalar.

    Example:
        >>> first, second = plait.random.split(plait.random.key(0))
        >>> bool(plait.random.uniform(first) == plait.random.uniform(second))
        False
    """
    _require_threefry(impl, dtype)
    seed = _integer_scalar(seed, "a seed")
    # A narrow seed fills only the low word, whatever its sign.
    return converted(seed if seed.dtype.itemsize == 8 else converted(seed, WORD), PACKED)


def PRNGKey(seed: Any, *, impl: Any = None) -> Array:
    """The key for an integer seed, as two uint32 words."""
    return _words(key(seed, impl=impl))


def split(key: Any, num: Any = 2) -> Array:
    """Independent keys. `num` is their number or their shape."""
    packed, as_words = _as_key(key)
    keys = hashed_positions(packed, as_shape(num))
    return _words(keys) if as_words else keys


def fold_in(key: Any, data: Any) -> Array:
    """A new key that depends on `key` and on the low 32 bits of the integer `data`."""
    packed, as_words = _as_key(key)
    word = converted(_integer_scalar(data, "fold_in's data"), WORD)
    folded = threefry(packed, converted(word, PACKED))
    return _words(folded) if as_words else folded


def key_data(keys: Any) -> Array:
    """The two uint32 words of each key, along a new last axis."""
    return _words(_as_keys(keys)[0])


def wrap_key_data(key_bits_array: Any, *, impl: Any = None, dtype: Any = None) -> Array:
    """The keys whose words are `key_bits_array`: the inverse of `key_data`."""
    _require_threefry(impl, dtype)
    words = to_array(key_bits_array)
    if words.dtype != WORD or words.type.shape[-1:] != (2,):
        raise DTypeError(f"key data must be uint32 with a last axis of 2, not {words.type}.")
    return _packed(words)


def key_impl(keys: Any) -> str:
    """The name of the generator, which is always "threefry2x32"."""
    _as_keys(keys)
    return _GENERATOR


def key_dtype(impl_spec: Any = None) -> np.dtype:
    """The dtype of what `key` returns."""
    _require_threefry(impl_spec)
    return PACKED


def clone(key: Any) -> Array:
    """The same key. In JAX this marks a deliberate reuse."""
    _as_keys(key)
    return to_array(key)


def sample_dtype(dtype: Any, default: Any, kinds: str) -> np.dtype:
    """The dtype that a sampler is asked for, which must be of one of NumPy's `kinds`."""
    dtype = canonical_dtype(default if dtype is None else dtype)
    if kind_of(dtype) not in kinds:
        raise DTypeError(
            f"this distribution has no samples of dtype {dtype}.",
            f"Ask for a dtype like {np.dtype(default)}, and convert the result with astype.",
        )
    return dtype


def bits(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Unsigned integers whose bits are all uniformly random."""
    return random_bits(one_key(key), as_shape(shape), sample_dtype(dtype, PACKED, "u"))
