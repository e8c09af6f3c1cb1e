"""The shipped examples reach their known answers."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import plait
from plait.demo import sampled_circuit

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_lithium_hydride_reaches_chemical_accuracy(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "vqe_lih.py"), run_name="__main__")
    energies = [float(x) for x in re.findall(r"^ *\d+ +(-\S+)", capsys.readouterr().out, re.M)]
    assert energies[0] == pytest.approx(-7.8620269737, abs=1e-7)  # Hartree-Fock
    assert energies == sorted(energies, reverse=True)
    assert 0 < energies[-1] + 7.8824034 < 1.6e-3


def test_demo_approaches_tsirelsons_bound_without_calling_python(capsys):
    sampled_circuit.main()
    score = float(re.search(r"score (\S+):", capsys.readouterr().out)[1])
    assert 2.8 < score <= round(2 * np.sqrt(2), 3)
    report = plait.explain(sampled_circuit.ascend)(np.zeros((16, 3)), plait.random.key(0))
    assert report.callbacks == []
