"""What builds the models of each operator. Importing a module registers its families."""

from . import custom, elementwise, indexing, layers, movement, networks, recurrent, reductions, stablehlo, state  # noqa: F401
from .registry import FAMILIES, Family

__all__ = ["FAMILIES", "Family"]
