"""Plain values that Serin gives back. The native module fills them by their fields' names, with `record!`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import TensorInfo


@dataclass(frozen=True, eq=False)
class Quantization:
    """How integers stand for real numbers: `real = scale * (stored - zero_point)`."""

    scales: NDArray[np.float32]
    """One for the whole tensor, one for each index along `axis`, or one for each block."""
    zero_points: NDArray[np.int32]
    axis: int
    block_size: int
    """If not zero, each run of this many elements along the last axis has its own scale."""


@dataclass(frozen=True, eq=False)
class Signature:
    """A named entry point of a model."""

    name: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


@dataclass(frozen=True)
class LayerSummary:
    """One layer of a Keras model. Its output can be fetched by its name."""

    name: str
    class_name: str
    output_shapes: list[tuple[int | None, ...]]
    parameters: int


@dataclass(frozen=True)
class NodeProfile:
    """The cost of one node of the optimised graph."""

    node: str
    """The name or number of the model's node that this one came from."""
    operator: str
    kernel: str
    """What runs it, which may stand for several of the model's nodes."""
    tensors: str
    """The types and shapes that go in and come out."""
    macs: int
    """The multiply-accumulates in one run, or zero where they are not counted."""
    seconds: list[float]
    """The time of each run."""
    not_fused: str | None
    """Why it was not fused with its neighbours, if it came close."""


@dataclass(frozen=True)
class TurnedBox:
    """A rectangle that is turned about its centre."""

    center: tuple[float, float]
    size: tuple[float, float]
    """Its width and its height before it is turned."""
    angle: float
    """The clockwise turn, in radians."""


@dataclass(frozen=True)
class InstanceMask:
    """Which pixels belong to one object: a grid of cells over a rectangle of the source picture."""

    values: NDArray[Any]
    """A uint8 array of rows, with 1 for a cell of the object."""
    region: tuple[float, float, float, float]
    """The left, top, right and bottom edges of the rectangle."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InstanceMask):
            return NotImplemented
        return self.region == other.region and self.values.tolist() == other.values.tolist()


@dataclass(frozen=True)
class Finding:
    """A class with a score and, where it has one, a place in the sound or in the whole upright picture."""

    output: str
    """The name of the pipeline's output that found it."""
    index: int
    label: str
    """Empty if there are no labels."""
    score: float
    """The confidence or, for a segment, its share of the picture."""
    bounds: tuple[float, float, float, float] | None
    """The left, top, right and bottom edges, in pixels."""
    keypoints: list[tuple[float, float]]
    seconds: tuple[float, float] | None
    """The start and the end of the window of sound."""
    keypoint_depths: list[float] = field(default_factory=list)
    """How far each point lies behind the object's middle, on the scale of x. Empty if the model does not say."""
    keypoint_scores: list[float] = field(default_factory=list)
    """The confidence that each point is in view. Empty if the model does not say."""
    keypoint_names: list[str] = field(default_factory=list)
    world_keypoints: list[tuple[float, float, float]] = field(default_factory=list)
    """The points in the model's own measure, such as metres from the hips."""
    skeleton: list[tuple[int, int]] = field(default_factory=list)
    """The pairs of points that a drawing joins."""
    turned_box: TurnedBox | None = None
    """The box of an object that has an angle. `bounds` is then the upright box around it."""
    mask: InstanceMask | None = None
    parent: int | None = None
    """In a chain, the position among the findings of the object that this one says something of."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A pipeline's result for one item."""

    findings: list[Finding]
    """By output, then by window of sound, then from the best down."""
    tensors: dict[str, NDArray[Any]]
    """Such as a mask or an embedding."""
