"""The custom operators that LiteRT registers."""

from __future__ import annotations

from builder import Builder
from elements import F32, I32, QU8, Type
from flatbuffers import flexbuffers

from .registry import family


def apply(b: Builder, op: str, inputs: list[int], outputs: int, **options: object) -> list[int]:
    results = b.apply(op, inputs, [F32] * outputs)
    b.custom_options(bytes(flexbuffers.Dumps(options)))
    return results


@family("TFLite_Detection_PostProcess", [F32, QU8], weight=4)
def detection(b: Builder, op: str, kind: Type) -> None:
    regular, anchors, classes = b.flip(), b.between(40, 300), b.size(40)
    inputs = [
        b.data(b.ranged(kind, -2, 2), [1, anchors, b.pick(4, 6)], -1, 1),
        b.data(b.ranged(kind, 0, 1), [1, anchors, classes + b.flip()], 0, 0.7),
        b.data(b.ranged(kind, 0, 1), [anchors, 4], 0.1, 0.7, constant=1),
    ]
    # LiteRT orders an anchor's tied classes arbitrarily, and leaves unused slots unwritten unless `regular`.
    each = 1 if regular or kind == QU8 else b.between(1, min(3, classes))
    options = {"max_detections": b.size(50) if regular else b.between(1, 4), "max_classes_per_detection": each}
    options |= {"num_classes": classes, "detections_per_class": b.size(), "use_regular_nms": regular}
    limits = {"nms_score_threshold": b.uniform(0, 0.7 if regular else 0.2), "nms_iou_threshold": b.uniform(0.2, 0.7)}
    apply(b, op, inputs, 4, y_scale=10.0, x_scale=8.0, h_scale=5.0, w_scale=4.0, **options, **limits)


@family("AudioSpectrogram", [F32], weight=2)
def spectrogram(b: Builder, op: str, kind: Type) -> None:
    window = b.between(2, 500)
    samples = b.data(kind, [window + b.between(0, 2000), b.between(1, 3)], -1, 1)
    apply(b, op, [samples], 1, window_size=window, stride=b.between(1, 600), magnitude_squared=b.flip())


@family("Mfcc", [F32], weight=2)
def mfcc(b: Builder, op: str, kind: Type) -> None:
    bands = b.between(1, 60)
    inputs = [b.data(kind, [b.size(2), b.size(), b.pick(65, 257, 400)], 0, 9), b.setting([b.pick(8000, 44100)], I32)]
    limits = {"lower_frequency_limit": b.between(0, 300), "upper_frequency_limit": b.between(2000, 4500)}
    apply(b, op, inputs, 1, filterbank_channel_count=bands, dct_coefficient_count=b.between(1, bands), **limits)


@family("aeq.hadamard_rotation", [F32], weight=2)
def hadamard(b: Builder, op: str, kind: Type) -> None:
    size = 1 << b.between(0, 9)
    shape = [*b.pick([], [b.size(3)]), b.size(), size * b.size(3)]
    [result] = apply(b, op, [b.data(kind, shape)], 1, hadamard_size=size, random_binary_vector=[1] * size)
    b.declare(result, shape)
