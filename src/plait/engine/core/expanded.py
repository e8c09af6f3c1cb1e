"""Primitives that others compute, and that exist for the sake of their derivative rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive
from plait.engine.core.traces import EAGER


class Expanded(Primitive):
    """`expand` computes it, eagerly and in compiled code."""

    def evaluate(self, *operands: np.ndarray) -> Any:
        with using(EAGER):
            results = self.expand(*[Array(np.asarray(x)) for x in operands])
        return [x.contents for x in results] if self.multiple_results else results.contents

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return self.expand(*operands)
