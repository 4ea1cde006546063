"""The arrays that `Interpreter.tensor` gives out.

LiteRT's point into its arena. These lie in memory of NumPy's own, so none can dangle.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray


class _Loan:
    """The base of one lent array, and so alive for as long as that or any slice of it is."""

    def __init__(self, memory: NDArray[Any]) -> None:
        self.memory = memory
        self.__array_interface__ = memory.__array_interface__


class Loans:
    """Knows whether the app still holds any array that it was lent."""

    def __init__(self) -> None:
        self._alive: WeakSet[_Loan] = WeakSet()

    def lend(self, memory: NDArray[Any]) -> NDArray[Any]:
        loan = _Loan(memory)
        self._alive.add(loan)
        # The interface cannot name every type.
        return np.asarray(loan).view(memory.dtype)

    def are_returned(self) -> bool:
        return not self._alive
