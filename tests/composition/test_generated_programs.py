"""A seeded slice of the program generator. `docs/transformations.md` says how to run more."""

from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.composition.generator.cases import check, draw_case


@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=False).map(lambda random: draw_case(random)[0]))
def test_a_stack_of_transformations_agrees_with_its_oracles(case):
    note(case.source)
    check(case)
