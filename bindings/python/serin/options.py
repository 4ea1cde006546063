"""The types of the keyword arguments that several calls share. `None` for any of them means its default."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from ._native import Node, Request, Stage

StrPath: TypeAlias = str | os.PathLike[str]
Limit: TypeAlias = Literal[
    "file_bytes", "nodes", "rank", "elements", "nesting", "memory_bytes", "image_pixels", "archive_bytes"
]

OperatorFactory: TypeAlias = Callable[[Node], Callable[..., Any]]
"""Called once for each node. It gives a function from the node's inputs to its output, or to a tuple of them."""


class LoadHandler(Protocol):
    """Fetches the files of models from one kind of place. Serin calls it on several threads at once."""

    def matches(self, url: str, /) -> bool: ...

    def fetch(self, request: Request, /) -> None:
        """Writes the whole of one file to `request`, or redirects it."""


class ModelOptions(TypedDict, total=False):
    weights: StrPath | None
    """The path or URL of the file that holds or lists the weights, for formats that keep them apart."""
    weight_prefix: StrPath | None
    """The path or URL of the folder of a TF.js model's shards, if they are not beside its manifest."""
    limits: Mapping[Limit, int] | None
    custom_objects: Mapping[str, OperatorFactory] | None
    """A Keras model's own layers and activations, and stand-ins for its Lambda layers."""
    handlers: Mapping[str, LoadHandler] | None
    http_client: LoadHandler | None
    """Takes the place of `urllib`."""
    headers: Mapping[str, str] | None
    credentials: tuple[str, str] | None
    """The user and the password, for HTTP's basic authentication."""
    timeout: float | None
    """How many seconds a load waits while nothing arrives; 30 by default."""
    progress: Callable[[float, int], object] | None
    """Told a fraction that rises to 1, and the bytes fetched."""
    tf_hub: bool | None
    """Takes the URL to be that of a TensorFlow Hub module."""


class EngineOptions(TypedDict, total=False):
    threads: int | None
    """One by default; zero for one on each fast core."""
    isa: str | None
    """Caps the instruction set, with a name such as `scalar`, `avx2` or `neon`."""
    half_precision: bool | None
    """Lets float layers compute in half precision on Arm CPUs that have it."""
    operators: Mapping[str, OperatorFactory] | None
    """The app's own operators, by the names that the model uses. They may replace builtins."""


class PipelineOptions(EngineOptions, total=False):
    signature: str | None
    stages: Mapping[str, Callable[[Stage], object]] | None
    """The functions that the description names. A decoder may be called on several threads at once."""


class ConversationOptions(EngineOptions, total=False):
    """Sampling that is not set follows the model's files, and where they are silent takes the likeliest token."""

    system_prompt: str | None
    raw: bool | None
    """Leaves out the chat template: each message is text to continue."""
    max_tokens: int | None
    stop_sequences: Sequence[str] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    seed: int | None
