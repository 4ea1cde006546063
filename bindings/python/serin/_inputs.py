"""What a pipeline can be given, and the few forms of it that the native module reads."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import IoError, ShapeMismatchError, TypeMismatchError

Buffer: TypeAlias = bytes | bytearray | memoryview
PixelFormat: TypeAlias = Literal[
    "rgb",
    "rgba",
    "bgra",
    "gray",
    "nv21",
    "nv12",
    "yuv420",
    "rgba_unpremultiplied",
    "bgra_unpremultiplied",
    "rgba_premultiplied",
    "bgra_premultiplied",
]
YuvColor: TypeAlias = Literal["bt601_video", "bt601_full", "bt709_video", "bt709_full"]


@dataclass(frozen=True, eq=False)
class Plane:
    """One plane of a frame. The strides are the bytes from one row and one pixel to the next; zero means no gaps."""

    data: Buffer | NDArray[np.uint8]
    row_stride: int = 0
    pixel_stride: int = 0

    def _as_array(self) -> NDArray[np.uint8]:
        array = self.data if isinstance(self.data, np.ndarray) else np.frombuffer(self.data, np.uint8)
        if array.dtype != np.uint8:
            raise TypeMismatchError(f"a frame's pixels are uint8, got {array.dtype}")
        return array


@dataclass(frozen=True, eq=False)
class Frame:
    """A camera frame or a bitmap. It is read, with no copy, in each run that is given it."""

    format: PixelFormat
    """`rgba` and `bgra` ignore their fourth byte."""
    width: int
    height: int
    planes: Sequence[Plane]
    """Every plane of the format, or one buffer in which the others follow the first."""
    _: KW_ONLY
    rotation: int = 0
    """The clockwise turn that makes the picture upright, a multiple of 90 degrees."""
    mirrored: bool = False
    """Whether left and right change places after the turn."""
    crop: tuple[int, int, int, int] | None = None
    """The only part to use: left, top, right and bottom, in pixels of the upright picture."""
    color: YuvColor = "bt601_video"


@dataclass(frozen=True, eq=False)
class Audio:
    """Uncompressed sound."""

    samples: ArrayLike
    """`int16`, or floats from -1 to 1, in the shape `[frames]` or `[frames, channels]`."""
    sample_rate: int


PipelineValue: TypeAlias = Buffer | str | os.PathLike[str] | NDArray[Any] | Frame | Audio
"""The bytes of a file, a text, the path of a file, a tensor, pixels or sound. A `str` is never a path."""

PipelineItem: TypeAlias = (
    PipelineValue | Sequence[PipelineValue] | Mapping[str, PipelineValue | Sequence[PipelineValue]]
)
"""What the only input gets, or what each input gets by name. A list makes a sequence."""

_NativeValue: TypeAlias = bytes | NDArray[Any] | Frame | Audio
_ONLY_INPUT = ""


def named_values(item: Any) -> list[tuple[str, _NativeValue]]:
    """As the engine takes them, where a name that repeats makes a sequence."""
    named = []
    for name, given in item.items() if isinstance(item, Mapping) else [(_ONLY_INPUT, item)]:
        values = given if isinstance(given, list | tuple) else [given]
        named += [(name, _native_value(value)) for value in values]
    return named


def _native_value(value: object) -> _NativeValue:
    if isinstance(value, bytes | np.ndarray | Frame):
        return value
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Audio):
        return replace(value, samples=_samples(np.asarray(value.samples)))
    if isinstance(value, os.PathLike):
        try:
            return Path(value).read_bytes()
        except OSError as error:
            raise IoError(*error.args, error.filename) from None
    kind = type(value).__name__
    raise TypeMismatchError(f"a pipeline takes bytes, a str, a Path, a NumPy array, a Frame or an Audio, got {kind}")


def _samples(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.ndim not in (1, 2):
        raise ShapeMismatchError(f"sound is [frames] or [frames, channels], got {list(samples.shape)}")
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    if samples.dtype.name != "int16":
        raise TypeMismatchError(f"sound is int16 or floats, got {samples.dtype}")
    return samples


def to_json(description: Mapping[str, Any]) -> str:
    """The text of a pipeline file, whose values may be paths and NumPy's numbers too."""

    def plain(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeMismatchError(f"a pipeline's description cannot hold a {type(value).__name__}")

    return json.dumps(dict(description), default=plain)
