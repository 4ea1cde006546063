"""The GIL, cancelling and Ctrl-C. If an invoke held the GIL, or could not be stopped, these would hang."""

import asyncio
import faulthandler
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import serin
from serin import litert
from support import path, start


@pytest.fixture(autouse=True)
def end_a_hang():
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(autouse=True)
def default_handler():
    """A shell starts its background jobs with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def wait_until_busy(interpreter):
    while True:
        try:
            # It keeps the GIL throughout, so the other thread never finds the interpreter busy with this.
            _ = interpreter.isa
        except serin.BusyError:
            return
        time.sleep(0.001)


def once_busy(interpreter, action):
    thread = threading.Thread(target=lambda: (wait_until_busy(interpreter), action()), daemon=True)
    thread.start()
    return thread


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def test_another_thread_runs_and_cancels():
    endless = start("endless")
    thread = once_busy(endless, endless.cancel)
    with pytest.raises(serin.CancelledError):
        endless.predict(True)
    thread.join()
    assert not endless.predict(False)[0]


def test_a_token_stops_a_call_that_has_not_begun():
    token = serin.CancelToken()
    token.cancel()
    with pytest.raises(serin.CancelledError):
        start("endless").predict(True, cancel=token)
    assert token.is_cancelled


def test_ctrl_c_stops_an_invoke_and_still_works_afterwards():
    endless = start("endless")
    for call in (lambda: endless.predict(True)), endless.invoke, endless.profile:
        once_busy(endless, press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            call()
    assert not endless.predict(False)[0]
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_stops_literts_invoke():
    interpreter = litert.Interpreter(path("endless"))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, True)
    once_busy(interpreter._session.engine, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        interpreter.invoke()


def test_ctrl_c_in_an_operator_stays_a_keyboard_interrupt():
    custom = start("custom", operators={"Scale": lambda node: lambda x: (press_ctrl_c(), time.sleep(100))})
    with pytest.raises(KeyboardInterrupt):
        custom.invoke()


def test_an_apps_own_handler_lets_the_invoke_finish():
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append("signal"))

    def compute(x):
        signal.raise_signal(signal.SIGINT)
        return x

    token = serin.CancelToken()
    assert start("custom", operators={"Scale": lambda node: compute}).predict([4], cancel=token)[0].tolist() == [4]
    assert seen == ["signal"]
    assert not token.is_cancelled


def test_cancelling_a_task_ends_its_call():
    endless = start("endless")

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(serin.in_background(endless.predict, True), 0.05)
        return await serin.in_background(endless.predict, False)

    assert not asyncio.run(main())[0]


def test_a_program_exits_cleanly_while_other_threads_are_in_serin():
    program = """
import threading, time, serin
from support import start

def busy(*_):
    entered.release()
    while True:
        time.sleep(0.0001)

class Handler:
    matches = bool
    fetch = busy

entered = threading.Semaphore(0)
calls = [
    start("custom", operators={"Scale": lambda node: busy}).invoke,
    lambda: serin.Model.from_url("own://a", handlers={"own": Handler()}),
    lambda: start("endless").predict(True),
]
for call in calls:
    threading.Thread(target=call, daemon=True).start()
entered.acquire()
entered.acquire()
"""
    command = [sys.executable, "-W", "ignore", "-c", program]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
