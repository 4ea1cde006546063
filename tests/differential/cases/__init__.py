"""What builds the models of each operator. Importing a module registers its families."""

from . import (  # noqa: F401
    custom,
    elementwise,
    indexing,
    layers,
    movement,
    networks,
    recurrent,
    reductions,
    stablehlo,
    state,
    streams,
)
from .registry import FAMILIES, Family

__all__ = ["FAMILIES", "Family"]
