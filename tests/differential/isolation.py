"""Runs work in child processes, because LiteRT aborts on some models."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import TypeVar

Result = TypeVar("Result")
SECONDS = 60


def serve(pipe: Connection, work: Callable[[int], Iterator[Result]], verbose: bool) -> None:
    if not verbose:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    while True:
        seed = pipe.recv()
        signal.alarm(SECONDS)
        for result in work(seed):
            pipe.send(result)
        pipe.send(None)


def last_results(
    work: Callable[[int], Iterator[Result]], seed: int, verbose: bool
) -> Iterator[tuple[int, Result | None]]:
    """For each seed from this one on, the last that `work` yielded before it ended or its process died."""
    while True:
        pipe, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=serve, args=(theirs, work, verbose))
        child.start()
        theirs.close()
        try:
            is_alive = True
            while is_alive:
                pipe.send(seed)
                result = None
                try:
                    while (latest := pipe.recv()) is not None:
                        result = latest
                except EOFError:
                    is_alive = False
                yield seed, result
                seed += 1
        finally:
            child.kill()
            child.join()
