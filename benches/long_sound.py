"""Measures the memory that a long WAV file takes and the time that a cancel takes, and pushes the sound in chunks.

Usage: python benches/long_sound.py target/release/libserin.so yamnet.tflite SOUND.wav [--write-seconds N]
It needs Linux and numpy. With `--write-seconds`, it first makes the file: 16-bit stereo at 48 kHz. It fails unless the
run takes under 50 MB beyond the warm pipeline and the file, each cancel under 100 ms, and the chunks give the same
findings as the whole.
"""

import argparse
import ctypes
import random
import sys
import threading
import time
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np

RATE, CHANNELS = 48_000, 2
BYTES_INPUT, INT16, CANCELLED = 0, 7, 15
MOST_MEGABYTES, MOST_MILLISECONDS = 50, 100
CANCEL_DELAYS = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
LONGEST_CHUNK = 20_000
Pointer = ctypes.c_void_p
Size, Int, Float = ctypes.c_size_t, ctypes.c_int32, ctypes.c_float

# The class, the score and the seconds.
Heard = tuple[int, float, float, float]


class Input(ctypes.Structure):
    _fields_ = (("name", Pointer), ("kind", Int), ("value", ctypes.c_char_p), ("size", Size))


class Audio(ctypes.Structure):
    _fields_ = (("dtype", Int), ("samples", ctypes.c_char_p), ("count", Size), ("rate", Int), ("channels", Int))


class Finding(ctypes.Structure):
    _fields_ = (
        ("output_and_label", Size * 4),
        ("index", Size),
        ("score", Float),
        ("flags", ctypes.c_bool * 2),
        ("bounds", Float * 4),
        ("seconds", Float * 2),
        ("keypoints", Size * 2),
    )


class Pipeline:
    def __init__(self, library: Path, model: Path) -> None:
        self.api = ctypes.CDLL(str(library.resolve()))
        self.api.serin_last_error.restype = ctypes.c_char_p
        self.api.serin_answer_finding_count.restype = Size
        loaded = self.create(self.api.serin_model_create_from_file, bytes(model), None)
        self.handle = self.create(self.api.serin_pipeline_create, loaded, None)
        self.answer = self.create(self.api.serin_answer_create)

    def check(self, status: int) -> None:
        if status != 0:
            sys.exit(self.api.serin_last_error().decode())

    def create(self, function: Callable[..., int], *arguments: object) -> Pointer:
        handle = Pointer()
        self.check(function(*arguments, ctypes.byref(handle)))
        return handle

    def run(self, file: bytes, token: Pointer | None = None) -> int:
        value = Input(None, BYTES_INPUT, file, len(file))
        return int(self.api.serin_pipeline_run(self.handle, ctypes.byref(value), Size(1), token, self.answer))

    def push(self, samples: bytes, rate: int, channels: int) -> list[Heard]:
        chunk = Audio(INT16, samples, len(samples) // 2, rate, channels)
        self.check(self.api.serin_pipeline_push_sound(self.handle, ctypes.byref(chunk), None, self.answer))
        return self.findings()

    def finish(self) -> list[Heard]:
        self.check(self.api.serin_pipeline_finish_sound(self.handle, None, self.answer))
        return self.findings()

    def findings(self) -> list[Heard]:
        found = Finding()
        findings = []
        for index in range(self.api.serin_answer_finding_count(self.answer)):
            self.check(self.api.serin_answer_finding(self.answer, Size(index), ctypes.byref(found)))
            findings.append((found.index, found.score, found.seconds[0], found.seconds[1]))
        return findings

    def milliseconds_to_cancel(self, file: bytes, delay: float) -> float:
        token = self.create(self.api.serin_cancel_token_create)
        asked = []

        def cancel() -> None:
            asked.append(time.perf_counter())
            self.api.serin_cancel_token_cancel(token)

        threading.Timer(delay, cancel).start()
        if self.run(file, token) != CANCELLED:
            sys.exit("the run ended before it was cancelled: give a longer sound")
        return (time.perf_counter() - asked[0]) * 1000


def write_sound(path: Path, seconds: int) -> None:
    """Each second has another tone in each channel, and another loudness of noise."""
    rng = np.random.default_rng(0)
    phase = 2 * np.pi * np.arange(RATE)[:, None] / RATE
    with path.open("xb") as stream, wave.open(stream, "wb") as file:
        file.setparams((CHANNELS, 2, RATE, seconds * RATE, "NONE", ""))
        for _ in range(seconds):
            tones = np.sin(phase * rng.uniform(100, 4000, CHANNELS), dtype=np.float32)
            noise = (rng.random((RATE, CHANNELS), np.float32) - 0.5) * rng.uniform() ** 4
            file.writeframesraw(((tones / 4 + noise) * 32767).astype("<i2").tobytes())


def megabytes(field: str) -> float:
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field)]
    return int(line.split()[1]) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("library", "model", "sound"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--write-seconds", type=int)
    arguments = parser.parse_args()
    if arguments.write_seconds:
        write_sound(arguments.sound, arguments.write_seconds)
    pipeline = Pipeline(arguments.library, arguments.model)
    pipeline.push(bytes(4 * RATE), RATE, 1)
    pipeline.finish()
    file = arguments.sound.read_bytes()

    # This makes the kernel forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    start = time.perf_counter()
    pipeline.check(pipeline.run(file))
    growth = megabytes("VmHWM") - before
    print(f"whole: {time.perf_counter() - start:.1f} s, and {growth:.1f} MB beyond the pipeline and the file")
    whole = pipeline.findings()

    slowest = max(pipeline.milliseconds_to_cancel(file, delay) for delay in CANCEL_DELAYS)
    print(f"the slowest of {len(CANCEL_DELAYS)} cancels: {slowest:.1f} ms")

    random.seed(0)
    pushed = []
    with wave.open(str(arguments.sound)) as sound:
        while samples := sound.readframes(random.randint(1, LONGEST_CHUNK)):
            pushed += pipeline.push(samples, sound.getframerate(), sound.getnchannels())
    pushed += pipeline.finish()
    print(f"in chunks: {len(pushed)} findings, which {'are' if pushed == whole else 'ARE NOT'} those of the whole")
    return int(growth >= MOST_MEGABYTES or slowest >= MOST_MILLISECONDS or pushed != whole or not whole)


if __name__ == "__main__":
    sys.exit(main())
