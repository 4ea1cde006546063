"""The list of model families."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from builder import Builder, File
from elements import Type

Build = Callable[[Builder, str, Type], None]


@dataclass(frozen=True)
class Family:
    """The models of one operator in one type."""

    name: str
    operator: str
    kind: Type
    build: Build
    weight: int

    def draw(self, seed: int, builder: type[Builder]) -> File:
        file = File(np.random.default_rng([seed, zlib.crc32(self.name.encode())]))
        self.build(builder(file), self.operator, self.kind)
        return file


FAMILIES: list[Family] = []


def family(operators: str, kinds: Iterable[Type], form: str = "", weight: int = 1) -> Callable[[Build], Build]:
    """Registers a function for each of the operators in each type. One with many options deserves more `weight`."""

    def register(build: Build) -> Build:
        for operator in operators.split():
            for kind in kinds:
                name = "/".join(filter(None, [operator, kind.name, form]))
                FAMILIES.append(Family(name, operator, kind, build, weight))
        return build

    return register
