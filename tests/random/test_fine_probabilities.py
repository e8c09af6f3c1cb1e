"""Samplers with float32 weights that are too many, or too small, for 23 random bits."""

import numpy as np
import pytest

import plait
from plait import random

KEY, COUNT = random.key(5), 2**22
# The odd items have a third of the weight, and each is worth little more than one float32 uniform.
WEIGHTS = np.tile(np.float32([2, 1]), COUNT // 2) / np.float32(1.5 * COUNT)


def assert_share(hits, expected):
    """Within four standard errors."""
    hits = np.asarray(hits)
    assert abs(hits.mean() - expected) < 4 * np.sqrt(expected * (1 - expected) / hits.size)


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
def test_choice_among_millions(wrap):
    picks = wrap(lambda p: random.choice(KEY, COUNT, (50_000,), p=p))(WEIGHTS)
    assert_share(picks % 2, 1 / 3)
    assert_share(picks >= COUNT // 2, 1 / 2)


def test_a_uniform_choice_reaches_every_residue():
    picks = random.choice(KEY, 2**24, (2000,), p=np.ones(2**24, np.float32))
    assert_share(picks % 2, 1 / 2)


def test_categorical_has_no_ties_among_its_best_scores():
    """With 23 bits, one in eight of these items would share its score with a neighbour."""
    logits = np.zeros(2**20, np.float32)
    order = plait.jit(lambda x: random.categorical(KEY, x, shape=(2**20,), replace=False))(logits)
    assert_share(np.diff(order) > 0, 1 / 2)


def test_categorical_of_logits_with_a_large_offset():
    assert_share(random.categorical(KEY, np.float32([-1e7, -1e7]), shape=(5000,)), 1 / 2)


def test_bernoulli_below_the_spacing_of_float32_uniforms():
    """One uniform in 2**23 is 0, and so below any probability."""
    assert (random.uniform(KEY, (2**24,), np.float32) == 0).any()
    assert not plait.jit(lambda p: random.bernoulli(KEY, p, (2**24,)).any())(np.float32(1e-12))


def test_counts_with_a_wide_spread_skip_no_values():
    for counts in (
        random.poisson(KEY, 1e15, (2**16,)),
        random.binomial(KEY, 4e15, np.float32(0.5), (2**16,)),
    ):
        # Among 1e8 likely values about 20 pairs coincide, and among 2**23 about 250.
        assert counts.size - np.unique(counts).size < 60


def test_multinomial_keeps_a_total_that_float32_cannot_hold():
    counts = random.multinomial(KEY, 2**24 + 1, WEIGHTS[:1000], dtype=int)
    assert counts.sum() == 2**24 + 1
