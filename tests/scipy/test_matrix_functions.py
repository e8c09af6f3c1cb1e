"""Functions of matrices that are badly scaled, stiff or defective."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.scipy import linalg

RNG = np.random.default_rng(0)
UNITS = 10.0 ** np.array([0, -9, 7, 3, -4])
RATIOS = UNITS / UNITS[:, None]
DENSE = RNG.normal(size=(5, 5))
HARD = {
    "oscillator": [[0, 2e-9], [-2e9, 0]],
    "one huge entry": [[1, 0], [1e17, -1]],
    "fast and slow": [[-1e20, 0], [0, 1]],
    "decay chain": [[-1e12, 0, 0], [1e12, -1e-3, 0], [0, 1e-3, -20]],
    "nilpotent": [[0, 1e8, 0], [0, 0, 1e8], [0, 0, 0]],
    "mixed units": DENSE * RATIOS,
}


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 3e-5)])
def test_every_entry_of_an_exponential_is_accurate(dtype, rtol):
    compiled = plait.jit(linalg.expm, dynamic_axes={0: ("n", "n")})
    for name, rows in HARD.items():
        a = np.array(rows, dtype)
        with mp.workdps(80):
            expected = np.array(mp.expm(mp.matrix(a.tolist())).tolist(), float)
        assert_allclose(compiled(a), expected, rtol, 1e-40, err_msg=name)
    assert_allclose(linalg.expm(a), expected, rtol)


def test_derivative_of_an_exponential_in_mixed_units():
    direction = RNG.normal(size=(5, 5))
    found = linalg.expm_frechet(DENSE * RATIOS, direction * RATIOS, compute_expm=False)
    assert_allclose(found / RATIOS, scipy.linalg.expm_frechet(DENSE, direction)[1], 1e-12)


def test_functions_of_a_schur_form_in_mixed_units():
    a = DENSE + 4 * np.eye(5)
    assert_allclose(linalg.sqrtm(a * RATIOS) / RATIOS, scipy.linalg.sqrtm(a), atol=1e-12)
    assert_allclose(linalg.funm(a * RATIOS, np.log) / RATIOS, scipy.linalg.logm(a), atol=1e-12)


def test_a_large_sylvester_equation_in_mixed_units_and_a_singular_one():
    units, (a, c) = 10 ** RNG.uniform(-8, 8, 14), RNG.normal(size=(2, 14, 14))
    ratios, a = units / units[:, None], a + 6 * np.eye(14)
    found = linalg.solve_sylvester(a * ratios, a * ratios, c * ratios)
    assert_allclose(found / ratios, scipy.linalg.solve_sylvester(a, a, c), atol=1e-12)
    assert np.isnan(linalg.solve_sylvester(a, -a, c)).all()


def test_funm_of_a_defective_matrix_is_right_or_nan():
    shift, basis = np.eye(3, k=1), DENSE[:3, :3]
    block = np.eye(3) + shift
    for a in (block, block + np.diag([0, 1e-12, 0]), basis @ block @ np.linalg.inv(basis)):
        assert_allclose(linalg.funm(a, pnp.log), scipy.linalg.logm(a), atol=1e-11)
        assert_allclose(linalg.funm(a, lambda x: x**-2), np.linalg.inv(a @ a), atol=1e-10)
    assert_allclose(linalg.funm(shift, pnp.sin), shift, atol=1e-13)
    assert np.isnan(linalg.funm(shift, pnp.sqrt)).all()
