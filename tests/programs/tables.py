"""The data sets of the whole programs. `data/SOURCES.md` gives their credit."""

from pathlib import Path

import numpy as np


def read_csv(name):
    return np.genfromtxt(Path(__file__).parent / "data" / name, delimiter=",", names=True)
