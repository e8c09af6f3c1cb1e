import re

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

import plait
from plait import cli
from plait.demo import state_space


def numpy_log_likelihood(variances, ys):
    noise, level, slope, season = variances
    turns = [2 * np.pi * k * 7 / 365.25 for k in (1, 2)]
    waves = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in turns]
    move = scipy.linalg.block_diag([[1, 1], [0, 1]], *waves)
    see = np.array([[1.0, 0, 1, 0, 1, 0]])
    mean, covariance, total = np.r_[ys[0], np.zeros(5)], 10 * np.eye(6), 0.0
    for y in ys:
        mean = move @ mean
        covariance = move @ covariance @ move.T + np.diag([level, slope] + [season] * 4)
        if not np.isnan(y):
            variance = see @ covariance @ see.T + noise
            total += scipy.stats.norm.logpdf(y, see @ mean, np.sqrt(variance)).item()
            gain = covariance @ see.T / variance
            mean, covariance = mean + gain @ (y - see @ mean), (np.eye(6) - gain @ see) @ covariance
    return total


def test_demo_prints_the_published_nile_variances(capsys):
    cli.main(["demo"])
    printed = re.search(
        r"observation variance (\S+), level variance (\S+)", capsys.readouterr().out
    )
    # Durbin and Koopman, Time Series Analysis by State Space Methods, chapter 2.
    assert list(map(float, printed.groups())) == pytest.approx([15099, 1469.1], rel=1e-3)


def test_co2_fit_is_a_maximum_of_a_numpy_filter():
    ys = state_space.load("co2_weekly.csv")
    fit = state_space.fit(state_space.trend_and_season, [0.1, 0.01, 1e-6, 1e-4], ys)
    assert np.isnan(ys).sum() == 59
    assert fit.log_likelihood == pytest.approx(numpy_log_likelihood(fit.variances, ys), rel=1e-9)
    for change in ([1.1, 1, 1, 1], [1, 0.9, 1, 1], [1, 1, 1, 1.2]):
        assert numpy_log_likelihood(fit.variances * change, ys) < fit.log_likelihood


@pytest.mark.parametrize(
    ("model", "count"), [(state_space.local_level, 2), (state_space.trend_and_season, 4)]
)
def test_demo_never_calls_back_into_python(model, count):
    report = plait.explain(plait.grad(model, has_aux=True))(np.zeros(count), np.ones(500))
    assert report.callbacks == []
    assert len(report.loops) == 2


def test_info_and_cache_clear(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))
    bystander = tmp_path / "notes.txt"
    bystander.write_text("mine")
    plait.jit(lambda x: x * 3)(1.0)
    cli.main(["info"])
    assert re.search(r"threads +\d+\ncache .*: [12] entries", capsys.readouterr().out)
    cli.main(["cache", "clear"])
    cli.main(["info"])
    assert ": 0 entries" in capsys.readouterr().out
    assert bystander.read_text() == "mine"
