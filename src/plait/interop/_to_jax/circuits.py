"""The quantum simulator's primitives in JAX."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from plait.interop._to_jax.rules import translates
from plait.quantum._execution.devices import FreshKey
from plait.quantum._simulator.pauli import ConjugateSum, Overlaps, phase_of


@translates(FreshKey)
def _fresh_key(primitive: Any) -> Any:
    """Only the host has entropy. It sends two words, as its thread may be set to 32 bits."""

    def draw() -> np.ndarray:
        return np.array([primitive.evaluate()]).view(np.uint32)

    words = io_callback(draw, jax.ShapeDtypeStruct((2,), np.uint32), ordered=True)
    return lax.bitcast_convert_type(words, np.uint64)


def _word_table(primitive: Any, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    x, z = np.array(primitive.words, np.int64).reshape(-1, 2).T
    return x, z, np.array([phase_of(*word) for word in primitive.words], dtype)


def _conjugate_image(state: Any, x: Any, z: Any, phase: Any) -> Any:
    """The conjugate of `P |state>` for one word `P`."""
    index = jnp.arange(state.shape[1])
    is_odd = lax.population_count(index & z) & 1
    return jnp.where(is_odd, -phase, phase) * jnp.asarray(state)[:, index ^ x].conj()


@translates(Overlaps)
def _overlaps(primitive: Any, *states: Any) -> Any:
    def overlap(word: Any) -> Any:
        return jnp.sum((_conjugate_image(states[0], *word) * states[-1]).real, axis=1)

    return lax.map(overlap, _word_table(primitive, states[0].dtype)).T


@translates(ConjugateSum)
def _conjugate_sum(primitive: Any, coefficients: Any, state: Any) -> Any:
    def add_term(total: Any, term: Any) -> Any:
        coefficient, word = term
        return total + coefficient[:, None] * _conjugate_image(state, *word), None

    terms = coefficients.T, _word_table(primitive, state.dtype)
    return lax.scan(add_term, jnp.zeros_like(state), terms)[0]
