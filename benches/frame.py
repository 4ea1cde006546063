"""Times a 1080p NV21 frame to a rotated, normalised 224x224 tensor, in Serin and in OpenCV, on one thread.

Usage: python benches/frame.py target/release/libserin.so [PHOTO]...
It needs numpy, flatbuffers and opencv-python-headless. It fails unless Serin is twice as fast, and within one grey
level of OpenCV on average on each photo.
"""

import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import flatbuffers
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT, SIDE = 1920, 1080, 224
ROUNDS = 300
NV21, FRAME_INPUT = 5, 1
Pointer, Size, Int = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int32


class Frame(ctypes.Structure):
    """SerinFrame, with each plane as four words."""

    _fields_ = (
        ("format", Int),
        ("size", Size * 2),
        ("planes", Size * 12),
        ("rotation", Int),
        ("mirrored", Int),
        ("crop", Size * 4),
        ("color", Int),
    )


class Input(ctypes.Structure):
    _fields_ = (("name", Pointer), ("kind", Int), ("value", Pointer), ("size", Size))


class View(ctypes.Structure):
    _fields_ = (("data", Pointer), ("byte_size", Size), ("shape", Pointer), ("rank", Size), ("dtype", Int))


def idle_model() -> bytes:
    """A .tflite model that takes the tensor and computes nothing. Its output is a constant."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], numbers: dict[int, int]) -> int:
        builder.StartObject(5)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in numbers.items():
            builder.PrependUint32Slot(field, number, 0)
        return int(builder.EndObject())

    def tables(*offsets: int) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    def ints(*values: int) -> int:
        return int(builder.CreateNumpyVector(np.array(values, np.int32)))

    image = table({0: ints(1, SIDE, SIDE, 3), 3: builder.CreateString("image")}, {})
    graph = table({0: tables(image, table({0: ints(1)}, {2: 1})), 1: ints(0), 2: ints(1)}, {})
    buffers = tables(table({}, {}), table({0: builder.CreateByteVector(bytes(4))}, {}))
    builder.Finish(table({2: tables(graph), 4: buffers}, {0: 3}), b"TFL3")
    return bytes(builder.Output())


class Serin:
    """A pipeline through the C API, which reads `pixels` on each run."""

    def __init__(self, library: str, pixels: NDArray[np.uint8], inference: str) -> None:
        self.library = ctypes.CDLL(library)
        self.library.serin_last_error.restype = ctypes.c_char_p
        file = idle_model()
        description = {"inputs": {"type": "image", "mean": 127.5, "std": 127.5}, "inference": inference}
        options = self.create("pipeline_options_create")
        self.call("pipeline_options_add_json", options, json.dumps(description).encode())
        model = self.create("model_create_from_bytes", file, Size(len(file)), None)
        self.pipeline, self.answer = self.create("pipeline_create", model, options), self.create("answer_create")
        self.frame = Frame(NV21, (WIDTH, HEIGHT), (pixels.ctypes.data, pixels.size), 90)
        self.input = ctypes.pointer(Input(None, FRAME_INPUT, ctypes.addressof(self.frame)))

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, f"serin_{name}")(*arguments):
            sys.exit(self.library.serin_last_error().decode())

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        handle = Pointer()
        self.call(name, *arguments, ctypes.byref(handle))
        return handle

    def run(self) -> None:
        self.call("pipeline_run", self.pipeline, self.input, Size(1), None, self.answer)

    def tensor(self) -> NDArray[np.float32]:
        view = View()
        self.run()
        self.call("answer_tensor", self.answer, b"image", ctypes.byref(view))
        return np.frombuffer(ctypes.string_at(view.data, view.byte_size), np.float32).reshape(SIDE, SIDE, 3)


def opencv(pixels: NDArray[np.uint8]) -> Callable[[], Any]:
    """Resizes before it rotates, and allocates nothing, which is OpenCV's fastest way."""
    rgb, tensor = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.empty((SIDE, SIDE, 3), np.float32)
    small, turned = np.empty((2, SIDE, SIDE, 3), np.uint8)

    def run() -> Any:
        cv2.cvtColor(pixels, cv2.COLOR_YUV2RGB_NV21, rgb)
        cv2.resize(rgb, (SIDE, SIDE), small, interpolation=cv2.INTER_LINEAR)
        cv2.rotate(small, cv2.ROTATE_90_CLOCKWISE, turned)
        return cv2.addWeighted(turned, 1 / 127.5, turned, 0, -1, tensor, cv2.CV_32F)

    return run


def to_nv21(path: str) -> NDArray[np.uint8]:
    photo = cv2.imread(path)
    if photo is None:
        sys.exit(f"cannot read {path}")
    planar = cv2.cvtColor(cv2.resize(photo, (WIDTH, HEIGHT)), cv2.COLOR_BGR2YUV_I420)
    u, v = planar[HEIGHT:].reshape(2, -1)
    return np.vstack([planar[:HEIGHT], np.stack([v, u], axis=1).reshape(-1, WIDTH)]).astype(np.uint8)


def main(library: str, photos: list[str]) -> bool:
    cv2.setNumThreads(1)
    pixels = np.random.default_rng(0).integers(16, 236, (HEIGHT * 3 // 2, WIDTH), np.uint8)
    peer, decoder, is_close = opencv(pixels), Serin(library, pixels, "none"), True
    for photo in photos:
        pixels[:] = to_nv21(photo)
        levels = np.abs(decoder.tensor() - peer()) * 127.5
        print(f"{photo}: {levels.mean():.2f} grey levels from OpenCV on average")
        is_close &= bool(levels.mean() <= 1)

    times: list[list[float]] = [[], []]
    runs = Serin(library, pixels, "model").run, peer
    for _ in range(ROUNDS):
        for run, record in zip(runs, times, strict=True):
            start = time.thread_time()
            run()
            record.append(time.thread_time() - start)
    ours, theirs = (statistics.median(record) * 1e3 for record in times)
    print(f"Serin {ours:.3f} ms, OpenCV {cv2.__version__} {theirs:.3f} ms: {theirs / ours:.1f} times as fast")
    return is_close and theirs >= 2 * ours


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1], sys.argv[2:]) else 1)
