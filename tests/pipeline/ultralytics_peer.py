"""Holds `serin run` against Ultralytics' own predictions, on exports that Ultralytics makes.

    ultralytics_peer.py export FOLDER PHOTO...     also needs litert-torch
    ultralytics_peer.py compare FOLDER SERIN

The weights are random, and fitted to the photos so that a few dozen boxes pass the threshold.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox

Arrays = dict[str, NDArray[Any]]

# In pixels of the model's input: boxes that differ by more are not the same object.
SAME_BOX = 3


@dataclass
class Export:
    name: str
    architecture: str
    size: tuple[int, int]
    is_int8: bool = False
    is_end_to_end: bool = False


EXPORTS = [
    Export("detect", "yolov8n.yaml", (160, 160)),
    Export("end_to_end", "yolo26n.yaml", (128, 192), is_end_to_end=True),
    Export("pose", "yolov8n-pose.yaml", (192, 128)),
    Export("segment", "yolov8n-seg.yaml", (128, 192)),
    Export("obb", "yolov8n-obb.yaml", (128, 192)),
    Export("classify", "yolov8n-cls.yaml", (96, 96)),
    Export("detect_int8", "yolov8n.yaml", (160, 160), is_int8=True),
    Export("pose_int8", "yolov8n-pose.yaml", (160, 160), is_int8=True),
    Export("segment_int8", "yolov8n-seg.yaml", (160, 160), is_int8=True),
    Export("obb_int8", "yolov8n-obb.yaml", (160, 160), is_int8=True),
    Export("classify_int8", "yolov8n-cls.yaml", (96, 96), is_int8=True),
    Export("pose_end_to_end", "yolo26n-pose.yaml", (128, 192), is_end_to_end=True),
    Export("segment_end_to_end", "yolo26n-seg.yaml", (128, 192), is_end_to_end=True),
    Export("obb_end_to_end", "yolo26n-obb.yaml", (128, 192), is_end_to_end=True),
]


def pictures(case: Export, photo: Path) -> dict[str, NDArray[Any]]:
    """The photo in BGR, and the same as it fits the model, where no resizing can differ."""
    pixels = cv2.imread(str(photo))
    height, width = case.size
    margin = 0 if "classify" in case.name else 21
    return {"whole": pixels, "fitted": cv2.resize(pixels, (width, height - margin))}


def last_layers(head: Any) -> Iterator[tuple[Any, float, Any]]:
    """Each layer that gives results, with the spread and the mean that they should have."""
    if hasattr(head, "linear"):
        yield head.linear, 2.0, 0.0
        return
    # A head that gives the distances to a box's edges directly must keep them positive.
    distances = (0.4, -0.5 * torch.arange(head.reg_max).repeat(4)) if head.reg_max > 1 else (0.05, 3.0)
    results = {"cv2": distances, "cv3": (0.7, -2.0 if head.nc == 1 else -4.0), "cv4": (0.5, 0.0)}
    results |= {"cv4_kpts": results["cv4"]}
    for name, (spread, mean) in results.items():
        for prefix in ["", "one2one_"]:
            for branch in getattr(head, prefix + name, None) or []:
                layer = branch[-1] if isinstance(branch, torch.nn.Sequential) else branch
                if isinstance(layer, torch.nn.Conv2d):
                    yield layer, spread, mean


def fit(model: Any, case: Export, photos: list[Path]) -> None:
    """Keeps random weights from fading or exploding on these photos. Scores that saturate would tie."""

    def standardise(spread: float, mean: Any, layer: Any, _inputs: Any, output: Any) -> None:
        layer.weight *= spread / output.std()
        layer.bias += mean

    model.requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.3)
    hooks = []
    for layer, spread, mean in last_layers(model.model[-1]):
        layer.bias.zero_()
        hooks.append(layer.register_forward_hook(partial(standardise, spread, mean)))
    batch = [LetterBox(case.size)(image=it) for photo in photos for it in pictures(case, photo).values()]
    model.train()(torch.from_numpy(np.stack(batch)[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 255))
    for hook in hooks:
        hook.remove()
    model.eval()


def calibration_data(folder: Path, photos: list[Path], task: str, names: dict[int, str]) -> str:
    root = folder / f"data_{task}"
    places = ["train/a", "val/a"] if task == "classify" else ["images"]
    for place in places:
        (root / place).mkdir(parents=True, exist_ok=True)
        for photo in photos:
            shutil.copy(photo, root / place)
    if task == "classify":
        return str(root)
    description = {"path": str(root), "train": "images", "val": "images", "names": list(names.values())}
    (root / "data.yaml").write_text(json.dumps(description | {"kpt_shape": [17, 3]}))
    return str(root / "data.yaml")


def export_one(case: Export, folder: Path, photos: list[Path]) -> None:
    torch.manual_seed(0)
    yolo = YOLO(case.architecture)
    fit(yolo.model, case, photos)
    yolo.model.names = {index: f"kind {index}" for index in range(len(yolo.model.names))}
    yolo.model.pt_path = str(folder / f"raw_{case.name}.pt")
    options: dict[str, Any] = {"nms": False} if case.is_end_to_end else {}
    if case.is_int8:
        options |= {"quantize": 8, "data": calibration_data(folder, photos, yolo.task, yolo.model.names)}
    Path(yolo.export(format="litert", imgsz=list(case.size), **options)).rename(folder / f"{case.name}.tflite")


def export(folder: Path, photos: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case in EXPORTS:
        if not (folder / f"{case.name}.tflite").exists():
            export_one(case, folder, photos)
        for photo in photos:
            for kind, picture in pictures(case, photo).items():
                cv2.imwrite(str(folder / f"{case.name}.{photo.stem}.{kind}.png"), picture)
            cv2.imwrite(str(folder / f"{case.name}.{photo.stem}.jpeg.jpg"), cv2.imread(str(photo)))


class SerinKernels:
    """Takes the place of LiteRT's interpreter within Ultralytics."""

    def __init__(self, serin: str, model: Path, outputs: list[int]) -> None:
        self.command: list[str | Path] = [serin, "run", model]
        self.outputs = outputs

    def set_tensor(self, _index: int, tensor: NDArray[Any]) -> None:
        self.input = tensor

    def invoke(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/in.npz", **{"0": self.input}, allow_pickle=False)
            subprocess.check_output([*self.command, "--inputs", f"{folder}/in.npz", "--save", f"{folder}/out.npz"])
            self.results = dict(zip(self.outputs, np.load(f"{folder}/out.npz").values(), strict=True))

    def get_tensor(self, index: int) -> NDArray[Any]:
        return np.array(self.results[index])


class Peer:
    """Ultralytics' own steps before and after a model, around any kernels."""

    def __init__(self, case: Export, model: Path, serin: str) -> None:
        self.case = case
        self.yolo = YOLO(model)
        self.yolo.predict(np.zeros((*case.size, 3), np.uint8), verbose=False)
        self.backend = self.yolo.predictor.model.backend
        builtin = Interpreter(
            str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        builtin.allocate_tensors()
        self.outputs = [details["index"] for details in self.backend.output_details]
        self.kernels = {
            "xnnpack": self.backend.interpreter,
            "builtin": builtin,
            "serin": SerinKernels(serin, model, self.outputs),
        }

    def predict(self, photo: Path, kernels: str) -> Arrays:
        self.backend.interpreter = self.kernels[kernels]
        (result,) = self.yolo.predict(str(photo), verbose=False)
        arrays = {"input_size": np.array(self.case.size), "photo_size": np.array(result.orig_shape)}
        arrays["outputs"] = np.concatenate([self.backend.interpreter.get_tensor(it).ravel() for it in self.outputs])
        for key in ["boxes", "keypoints", "masks", "obb", "probs"]:
            if getattr(result, key) is not None:
                arrays[key] = getattr(result, key).data.numpy()
        return arrays

    def input_for(self, photo: Path) -> NDArray[np.float32]:
        return np.asarray(self.yolo.predictor.preprocess([cv2.imread(str(photo))]))


def serins_input(serin: str, model: Path, photo: Path) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file.json").write_text('{"inference": "none", "outputs": []}')
        options = ["--pipeline", f"{folder}/file.json", "--save", f"{folder}/input.npz"]
        subprocess.check_output([serin, "run", model, photo, *options])
        (tensor,) = np.load(f"{folder}/input.npz").values()
        return np.asarray(tensor)


def as_findings(arrays: Arrays) -> list[dict[str, Any]]:
    """Ultralytics' boxes or its best class, as `serin run` prints them."""
    if "probs" in arrays:
        return [{"index": arrays["probs"].argmax(), "score": arrays["probs"].max()}]
    return [
        {
            "bounds": row[:4],
            "turned_box": {"center": row[:2], "size": row[2:4], "angle": row[4]},
            "score": row[-2],
            "index": row[-1],
        }
        for row in arrays.get("obb", arrays.get("boxes", np.empty(0)))
    ]


def table_of(findings: list[dict[str, Any]], is_turned: bool) -> NDArray[np.float64]:
    """Serin's findings in the columns that Ultralytics has: the box, the score and the class."""

    def box(finding: dict[str, Any]) -> list[float]:
        turned = finding.get("turned_box", {})
        return [*turned["center"], *turned["size"], turned["angle"]] if is_turned else list(finding["bounds"])

    return np.array([[*box(finding), finding["score"], finding["index"]] for finding in findings])


def mask_overlap(finding: dict[str, Any], wanted: NDArray[np.uint8], photo_size: NDArray[np.int64]) -> float:
    """The intersection over the union, on the part of the model's input that holds the photo."""
    input_size = np.array(wanted.shape)
    filled = np.round(photo_size * (input_size / photo_size).min()).astype(int)
    top, left = (input_size - filled) // 2
    on_photo = wanted[top : top + filled[0], left : left + filled[1]] > 0
    got = np.zeros_like(on_photo)
    if mask := finding.get("mask"):
        cells = np.repeat(np.arange(len(mask["runs"])) % 2, mask["runs"]).reshape(mask["shape"])
        y, x = np.round(np.array(mask["region"][1::-1]) * filled / photo_size).astype(int)
        got[y : y + cells.shape[0], x : x + cells.shape[1]] = cells
    union = (got | on_photo).sum()
    return float((got & on_photo).sum() / union) if union else 1.0


@dataclass
class Tally:
    """How far Serin's answers are from Ultralytics'. Distances are in pixels of the model's input."""

    objects: int = 0
    unmatched: int = 0
    score: float = 0
    distance: float = 0
    mask_overlap: float = 1

    def add(self, findings: list[dict[str, Any]], wanted: Arrays) -> None:
        if "probs" in wanted:
            self.add_classes(findings, wanted["probs"])
        else:
            self.add_objects(findings, wanted)

    def add_classes(self, findings: list[dict[str, Any]], scores: NDArray[np.float32]) -> None:
        self.objects += 1
        self.unmatched += int(scores[findings[0]["index"]] != scores.max())
        self.score = max(self.score, *(abs(finding["score"] - scores[finding["index"]]) for finding in findings))

    def add_objects(self, findings: list[dict[str, Any]], wanted: Arrays) -> None:
        rows = wanted.get("obb", wanted.get("boxes", np.empty(0)))
        self.objects += max(len(rows), len(findings))
        got = table_of(findings, "obb" in wanted)
        zoom = (wanted["input_size"] / wanted["photo_size"]).min()
        matched = 0
        for position, row in enumerate(rows if findings else []):
            distances = np.abs(got[:, :-2] - row[:-2]).max(axis=1) * zoom + 1e6 * (got[:, -1] != row[-1])
            nearest = int((distances + np.abs(got[:, -2] - row[-2])).argmin())
            if distances[nearest] > SAME_BOX:
                continue
            matched += 1
            finding = findings[nearest]
            self.score = max(self.score, abs(finding["score"] - row[-2]))
            self.distance = max(self.distance, distances[nearest])
            if "keypoints" in wanted:
                points = wanted["keypoints"][position]
                self.distance = max(self.distance, np.abs(points[:, :2] - finding["keypoints"]).max() * zoom)
                self.score = max(self.score, np.abs(points[:, 2] - finding["keypoint_scores"]).max())
            if "masks" in wanted:
                overlap = mask_overlap(finding, wanted["masks"][position], wanted["photo_size"])
                self.mask_overlap = min(self.mask_overlap, overlap)
        self.unmatched += max(len(rows), len(findings)) - matched

    def is_exact(self) -> bool:
        is_close = self.score < 1e-3 and self.distance < 0.05 and self.mask_overlap > 0.98
        return self.objects > 0 and self.unmatched == 0 and is_close


def compare_answers(peer: Peer, model: Path, serin: str, photos: list[Path]) -> tuple[str, bool]:
    """Integer kernels each round in their own way, so for them Ultralytics' steps run around Serin's."""
    tally = Tally()
    unequal_inputs = 0
    for photo in photos:
        findings = json.loads(subprocess.check_output([serin, "run", model, photo, "--json"]))[0]["findings"]
        tally.add(findings, peer.predict(photo, "serin" if peer.case.is_int8 else "xnnpack"))
        unequal_inputs += np.count_nonzero(serins_input(serin, model, photo).ravel() != peer.input_for(photo).ravel())
    figures = f"{tally.score:7.4f} {tally.distance:7.3f} {tally.mask_overlap:9.3f}"
    return (
        f"{unequal_inputs:14} {tally.objects:7} {tally.unmatched:9} {figures}",
        tally.is_exact() and not unequal_inputs,
    )


def compare_kernels(peer: Peer, photos: list[Path], kernels: str) -> str:
    """How far some kernels are from XNNPACK's: in their outputs, and in the boxes or the best class."""
    tally = Tally()
    differences = []
    for photo in photos:
        got, wanted = peer.predict(photo, kernels), peer.predict(photo, "xnnpack")
        differences.append(np.abs(got["outputs"] - wanted["outputs"]).mean())
        tally.add(as_findings(got), {key: it for key, it in wanted.items() if key not in ["keypoints", "masks"]})
    return f"{kernels} {np.mean(differences):.5f} and {tally.unmatched:3} of {tally.objects:3}"


def compare(folder: Path, serin: str) -> bool:
    agrees = True
    kernel_lines = []
    print(f"{'export':20} {'photo':7} unequal inputs objects unmatched   score  pixels  mask IoU")
    for case in EXPORTS:
        model = folder / f"{case.name}.tflite"
        peer = Peer(case, model, serin)
        for kind in ["fitted", "whole", "jpeg"]:
            figures, passes = compare_answers(peer, model, serin, sorted(folder.glob(f"{case.name}.*.{kind}.*")))
            agrees &= passes
            print(f"{case.name:20} {kind:7} {figures}{'' if passes else '  FAILS'}")
        if case.is_int8:
            photos = sorted(folder.glob(f"{case.name}.*.png"))
            distances = [compare_kernels(peer, photos, kernels) for kernels in ["serin", "builtin"]]
            kernel_lines.append(f"{case.name:20} {'; '.join(distances)}")
    print("Beside XNNPACK: the mean difference of the outputs, and the unmatched objects", *kernel_lines, sep="\n")
    return agrees


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(Path(sys.argv[2]).resolve(), [Path(photo) for photo in sys.argv[3:]])
    else:
        sys.exit(not compare(Path(sys.argv[2]), sys.argv[3]))
