"""PyTensor's Python mode is the oracle, so it must not spend time in a C compiler or in Numba."""

import os

os.environ.setdefault(
    "PYTENSOR_FLAGS",
    f"cxx=,mode=FAST_COMPILE,base_compiledir={os.environ['PLAIT_CACHE_DIR']}/pytensor",
)
