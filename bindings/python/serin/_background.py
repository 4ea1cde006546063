"""Serin's long calls under `asyncio`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from ._native import CancelToken

_Result = TypeVar("_Result")


async def in_background(call: Callable[..., _Result], /, *arguments: Any, **keywords: Any) -> _Result:
    """Awaits any call that takes `cancel`, such as `Model.from_url` or `pipeline.run`, on another thread.

    Cancelling the task cancels the call and waits for it to end, so that its object is then free for the next one.
    """
    # Slow to import, and loaded already in any program that gets here.
    import asyncio

    token = CancelToken()
    running = asyncio.ensure_future(asyncio.to_thread(call, *arguments, cancel=token, **keywords))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        token.cancel()
        with contextlib.suppress(Exception):
            await running
        raise
