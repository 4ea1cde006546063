"""Stand-ins for delegates, which Serin does not have."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping

from ..options import StrPath


class Delegate:
    """Does nothing. Its library is never opened."""

    def __init__(self, library: StrPath, options: Mapping[str, object] | None = None) -> None:
        self.library = os.fspath(library)


def load_delegate(library: StrPath, options: Mapping[str, object] | None = None) -> Delegate:
    """Warns that the model will run on the CPU, and gives a delegate that does nothing."""
    delegate = Delegate(library, options)
    message = f"Serin has no delegates: {delegate.library!r} is not loaded, and the model runs on the CPU"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return delegate
