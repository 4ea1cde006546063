"""Writes .task files from the models in the `mediapipe` package, and photos for them from the corpus's inputs.

mediapipe_tasks.py FOLDER CORPUS_MODELS
"""

import shutil
import sys
from pathlib import Path

import cv2
import flatbuffers
import matplotlib
import mediapipe
import numpy as np
from mediapipe.tasks.metadata import schema_py_generated as schema
from mediapipe.tasks.python.metadata.metadata_writers import metadata_writer, model_asset_bundle_utils
from numpy.typing import NDArray

MODULES = Path(mediapipe.__file__).parent / "modules"
FRAME_SIZE = (640, 480)


def model(name: str) -> bytes:
    return (MODULES / f"{name}.tflite").read_bytes()


def with_unit_range(file: bytes, outputs: int) -> bytes:
    """Adds the metadata that a task's model must have: its picture's levels run from 0 to 1."""
    writer = metadata_writer.MetadataWriter.create(bytearray(file))
    writer.add_general_info("landmarks").add_image_input([0], [255])
    for _ in range(outputs):
        writer.add_feature_output()
    return bytes(writer.populate()[0])


def with_irises(file: bytes) -> bytes:
    """MediaPipe's task wants 478 points and this mesh has 468, so ten points of the eyelids come again."""
    mesh = schema.ModelT.InitFromObj(schema.Model.GetRootAsModel(file, 0))
    graph = mesh.subgraphs[0]

    def add_tensor(shape: list[int], dtype: int, data: NDArray[np.uint8] | None) -> int:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.shape, tensor.type = f"irises_{len(graph.tensors)}", shape, dtype
        tensor.buffer, buffer.data = len(mesh.buffers), data
        mesh.buffers.append(buffer)
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    points = [*range(468), 159, 133, 159, 33, 145, 386, 263, 386, 362, 374]
    columns = np.array([3 * point + axis for point in points for axis in range(3)], np.int32)
    code, gather = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.GATHER
    gather.opcodeIndex = len(mesh.operatorCodes)
    gather.inputs = [graph.outputs[0], add_tensor([len(columns)], schema.TensorType.INT32, columns.view(np.uint8))]
    gather.outputs = [add_tensor([1, 1, 1, len(columns)], schema.TensorType.FLOAT32, None)]
    gather.builtinOptionsType, gather.builtinOptions = schema.BuiltinOptions.GatherOptions, schema.GatherOptionsT()
    gather.builtinOptions.axis = 3
    mesh.operatorCodes.append(code)
    graph.operators.append(gather)
    graph.outputs = [*gather.outputs, graph.outputs[1]]
    builder = flatbuffers.Builder()
    builder.Finish(mesh.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tasks() -> dict[str, dict[str, bytes]]:
    return {
        "face": {
            "face_detector.tflite": model("face_detection/face_detection_short_range"),
            "face_landmarks_detector.tflite": with_irises(model("face_landmark/face_landmark")),
        },
        "hand": {
            "hand_detector.tflite": model("palm_detection/palm_detection_full"),
            "hand_landmarks_detector.tflite": model("hand_landmark/hand_landmark_full"),
        },
        "pose": {
            "pose_detector.tflite": model("pose_detection/pose_detection"),
            "pose_landmarks_detector.tflite": with_unit_range(model("pose_landmark/pose_landmark_full"), outputs=5),
        },
    }


def without_green_lines(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The photo of the hand has a skeleton drawn on it, which hides the palm from the detector."""
    red, green, blue = pixels.astype(int).transpose(2, 0, 1)
    lines = (green - np.maximum(red, blue) > 60).astype(np.uint8)
    return np.asarray(cv2.inpaint(pixels, cv2.dilate(lines, np.ones((5, 5), np.uint8)), 3, cv2.INPAINT_TELEA))


def write_photo(case: Path, path: Path) -> None:
    """Lays the picture that a case of the corpus has as its input in the middle of a grey camera frame."""
    levels = np.load(case)["in0"][0].astype(np.float32)
    pixels = ((levels - levels.min()) / np.ptp(levels) * 255).astype(np.uint8)
    width, height = FRAME_SIZE
    square = cv2.resize(without_green_lines(pixels)[..., ::-1], (height, height), interpolation=cv2.INTER_CUBIC)
    margin = (width - height) // 2
    cv2.imwrite(str(path), np.pad(square, [(0, 0), (margin, margin), (0, 0)], constant_values=128))


if __name__ == "__main__":
    folder, corpus = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for kind, models in tasks().items():
        model_asset_bundle_utils.create_model_asset_bundle(models, str(folder / f"{kind}.task"))
    cases = {"face": "mp_face_detection_short", "hand": "mp_hand_landmark_full", "pose": "movenet_lightning_int8"}
    for kind, case in cases.items():
        write_photo(corpus / f"{case}.npz", folder / f"{kind}.png")
    # A portrait in the public domain, from the US Navy. Most of the body is hidden, so the model is unsure of it.
    shutil.copy(Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg"), folder / "portrait.jpg")
