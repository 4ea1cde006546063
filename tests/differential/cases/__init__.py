"""What builds the models of each operator. Importing a module registers its families."""

from . import elementwise, indexing, layers, movement, recurrent, reductions, stablehlo, state
from .registry import FAMILIES, Family

__all__ = [
    *("FAMILIES", "Family", "elementwise", "indexing", "layers", "movement", "recurrent", "reductions"),
    *("stablehlo", "state"),
]
