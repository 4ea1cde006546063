"""Holds the `serin` package against the `mediapipe` package, on one of MediaPipe's .task files.

    mediapipe_peer.py landmarks KIND TASK PHOTO...     on each photo, turned by up to 60° and cut by the frame's edge
    mediapipe_peer.py video KIND TASK PHOTO            on frames that move over the photo; also times both

KIND is face, hand, pose or gesture. Distances are shares of the longer side of the box around MediaPipe's points.
"""

import os
import sys
import time
import zipfile
from collections.abc import Iterator
from typing import Any

import cv2
import mediapipe
import numpy as np
import serin
from mediapipe.tasks.python import BaseOptions, vision
from numpy.typing import NDArray

Pixels = NDArray[Any]

MOST_DISTANCE = 0.01
MOST_SCORE_DIFFERENCE = 0.05
FRAMES = 120
FRAME_MILLISECONDS = 33


def has_blendshapes(task: str) -> bool:
    with zipfile.ZipFile(task) as archive:
        return "face_blendshapes.tflite" in archive.namelist()


class Peer:
    def __init__(self, kind: str, task: str, is_video: bool) -> None:
        name = "GestureRecognizer" if kind == "gesture" else f"{kind.title()}Landmarker"
        mode = vision.RunningMode.VIDEO if is_video else vision.RunningMode.IMAGE
        more = {"output_face_blendshapes": not is_video} if has_blendshapes(task) else {}
        options = getattr(vision, f"{name}Options")(BaseOptions(model_asset_path=task), running_mode=mode, **more)
        self.task = getattr(vision, name).create_from_options(options)
        method = ("recognize" if kind == "gesture" else "detect") + ("_for_video" if is_video else "")
        self.run = getattr(self.task, method)
        self.field = "hand_landmarks" if kind == "gesture" else f"{kind}_landmarks"

    def points(self, result: Any, pixels: Pixels) -> NDArray[np.float64] | None:
        height, width, _ = pixels.shape
        objects = getattr(result, self.field)
        return np.array([[it.x * width, it.y * height, it.z * width] for it in objects[0]]) if objects else None


def as_image(pixels: Pixels) -> Any:
    return mediapipe.Image(mediapipe.ImageFormat.SRGB, pixels)


def read(path: str) -> Pixels:
    return np.ascontiguousarray(np.asarray(cv2.imread(path))[..., ::-1])


def moved(pixels: Pixels, degrees: float, shift: tuple[float, float] = (0, 0)) -> Pixels:
    height, width, _ = pixels.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    matrix[:, 2] += shift
    return np.asarray(cv2.warpAffine(pixels, matrix, (width, height), borderValue=(128, 128, 128)))


def views(pixels: Pixels, points: NDArray[np.float64]) -> Iterator[Pixels]:
    """The photo at nine angles, and with a tenth of the object past each edge."""
    yield from (moved(pixels, degrees) for degrees in range(-60, 61, 15))
    low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
    left, top = np.maximum(low + (high - low) / 10, 0).astype(int)
    right, bottom = (high - (high - low) / 10).astype(int)
    yield from map(np.ascontiguousarray, [pixels[:, left:], pixels[top:], pixels[:, :right], pixels[:bottom]])


class Distances:
    def __init__(self) -> None:
        self.means: list[float] = []
        self.worst: list[float] = []
        self.depths: list[float] = []
        self.disputed = 0

    def add(self, wanted: NDArray[np.float64] | None, answer: serin.Answer) -> None:
        if wanted is None or not answer.findings:
            self.disputed += (wanted is None) != (not answer.findings)
            return
        size = np.ptp(wanted[:, :2], axis=0).max()
        distances = np.linalg.norm(wanted[:, :2] - answer.findings[0].keypoints, axis=1) / size
        self.means.append(distances.mean())
        self.worst.append(distances.max())
        self.depths.append(np.abs(wanted[:, 2] - answer.findings[0].keypoint_depths).mean() / size)

    def report(self) -> bool:
        print(f"{len(self.means)} pictures with an object for both, {self.disputed} for only one")
        print(f"mean distance {np.mean(self.means):.3%}; in the worst picture {max(self.means):.3%}")
        print(f"worst point {max(self.worst):.3%}; mean difference in depth {np.mean(self.depths):.3%}")
        return self.disputed == 0 and max(self.means) < MOST_DISTANCE


def class_difference(result: Any, answer: serin.Answer) -> float:
    """The most that a score of a hand's side, a gesture or a blendshape differs by; 1 if Serin lacks the label."""
    scores = {finding.label: finding.score for finding in answer.findings}
    lists = [getattr(result, name, None) for name in ["handedness", "gestures", "face_blendshapes"]]
    classes = [it for objects in lists if objects for it in objects[0] if it.category_name]
    return max(
        (abs(scores[it.category_name] - it.score) if it.category_name in scores else 1 for it in classes), default=0
    )


def compare_photos(kind: str, task: str, photos: list[str]) -> bool:
    peer = Peer(kind, task, is_video=False)
    changes = {"state": "reset"} | ({"chain": {"name": "blendshapes", "skip": False}} if has_blendshapes(task) else {})
    pipeline = serin.Pipeline(serin.Model.from_file(task), changes)
    distances = Distances()
    scores = 0.0
    for photo in map(read, photos):
        upright = peer.points(peer.run(as_image(photo)), photo)
        assert upright is not None, "MediaPipe finds nothing in the photo"
        for pixels in views(photo, upright):
            result, answer = peer.run(as_image(pixels)), pipeline.run(pixels)
            distances.add(peer.points(result, pixels), answer)
            scores = max(scores, class_difference(result, answer))
    print(f"the scores of classes differ by at most {scores:.3f}")
    peer.task.close()
    return distances.report() and scores < MOST_SCORE_DIFFERENCE


def compare_video(kind: str, task: str, photo: str) -> bool:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peer = Peer(kind, task, is_video=True)
    # MediaPipe smooths faces and bodies, and not hands.
    pipeline = serin.Pipeline(serin.Model.from_file(task), {"chain": {"smoothing": kind in ["face", "pose"]}})
    still = read(photo)
    distances = Distances()
    seconds = []
    for frame in range(FRAMES):
        pixels = moved(still, 30 * np.sin(frame / 20), (20 * np.sin(frame / 9), 10 * np.sin(frame / 13)))
        image = as_image(pixels)
        start = time.perf_counter()
        result = peer.run(image, (frame + 1) * FRAME_MILLISECONDS)
        middle = time.perf_counter()
        answer = pipeline.run(pixels)
        seconds.append([middle - start, time.perf_counter() - middle])
        distances.add(peer.points(result, pixels), answer)
    theirs, ours = np.median(seconds, axis=0) * 1000
    print(f"a frame takes {ours:.2f} ms, and {theirs:.2f} ms in MediaPipe: {ours / theirs:.2f} of its time")
    peer.task.close()
    return distances.report()


if __name__ == "__main__":
    mode, kind, task, *photos = sys.argv[1:]
    sys.exit(not (compare_video(kind, task, photos[0]) if mode == "video" else compare_photos(kind, task, photos)))
