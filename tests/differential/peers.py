#!/usr/bin/env python3
"""Compares the custom operators that LiteRT lacks with the `sentencepiece` and `mediapipe` packages.

Needs those two packages (versions 0.2.0 and 0.10.14) beside the ones of `run.py`.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from builder import Builder, File
from elements import BOOL, F32, I32, I64, STRING, U8, Array
from flatbuffers import flexbuffers
from flatbuffers.table import Table
from runtimes import Serin

LENGTH = 200
WORDS = [
    *["Do", "you", "want", "to", "get", "dinner", "tonight?", "I'm", "running", "LATE!!!", "7:30pm", "sooooo", ":)"],
    *["caf\u00e9", "\uff28\uff49", "\ufb01ne", "\u4f60\u597d", "\U0001f600\U0001f389", "a\u0301", "x\ty", " ", "  "],
]


class EncoderConfig:
    """The table `TextEncoderConfig` in a model's `TextEncoder` node, which must have a sorted vocabulary."""

    def __init__(self, model: Path) -> None:
        file = schema.ModelT.InitFromPackedBuf(model.read_bytes())
        nodes = file.subgraphs[0].operators
        [node] = [node for node in nodes if file.operatorCodes[node.opcodeIndex].customCode == b"TextEncoder"]
        self.options = bytes(node.customOptions)
        config = bytes(flexbuffers.GetRoot(self.options).AsMap["text_encoder_config"].AsStringBytes)
        table = Table(config, int.from_bytes(config[:4], "little"))

        def code(field: int, default: int) -> int:
            return int(table.GetSlot(4 + 2 * field, default, flatbuffers.number_types.Int32Flags))

        def vector(field: int, dtype: str) -> Array:
            offset = table.Offset(4 + 2 * field)
            return np.frombuffer(config, dtype, table.VectorLen(offset), table.Vector(offset))

        self.start, self.end, self.offset, self.unknown = code(0, 0), code(1, 1), code(2, 2), code(3, -1)
        self.rules, self.replacements, self.scores = vector(5, "u1"), vector(6, "u1"), vector(10, "f4")
        text = vector(11, "u1").tobytes()
        self.pieces = [text[start : text.index(0, start)] for start in vector(12, "u4")]

    def encode_with_sentencepiece(self, texts: list[str]) -> list[list[int]]:
        import sentencepiece
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        model = ModelProto()
        for piece, score in zip(self.pieces, self.scores):
            model.pieces.add(piece=piece.decode(), score=score)
        model.pieces.add(piece="<unknown>", type=ModelProto.SentencePiece.UNKNOWN)
        rules = self.rules.size.to_bytes(4, "little") + self.rules.tobytes()
        model.normalizer_spec.precompiled_charsmap = rules + self.replacements.tobytes()
        processor = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
        codes = [*range(self.offset, self.offset + len(self.pieces)), self.unknown]
        return [[self.start, *(codes[piece] for piece in processor.encode(text)), self.end] for text in texts]

    def for_tokenizer(self) -> bytes:
        """The same model as the table `EncoderConfig`."""
        writer = flatbuffers.Builder()

        def trie(units: Array) -> int:
            nodes = writer.CreateNumpyVector(units)
            writer.StartObject(1)
            writer.PrependUOffsetTRelativeSlot(0, nodes, 0)
            return int(writer.EndObject())

        parts = {6: trie(double_array(self.pieces)), 11: trie(self.rules.view("u4"))}
        parts |= {7: writer.CreateNumpyVector(self.scores), 12: writer.CreateNumpyVector(self.replacements)}
        writer.StartObject(13)
        for field, part in parts.items():
            writer.PrependUOffsetTRelativeSlot(field, part, 0)
        for field, code in {1: self.start, 2: self.end, 3: self.unknown, 5: self.offset}.items():
            writer.PrependInt32Slot(field, code, -1)
        writer.PrependFloat32Slot(4, self.scores.min() - 10, 0)
        for field in (8, 9, 10):
            writer.PrependBoolSlot(field, True, False)
        writer.Finish(writer.EndObject())
        return bytes(writer.Output())


def double_array(pieces: list[bytes]) -> Array:
    """A trie in the layout of Darts-clone that wastes room: each node has a block of 256 units for its children."""
    prefixes = sorted({piece[:length] for piece in pieces for length in range(len(piece) + 1)})
    blocks = {prefix: 256 * number for number, prefix in enumerate(prefixes, 1)}
    units, numbers = np.zeros(256 * (len(blocks) + 1), np.uint32), {piece: n for n, piece in enumerate(pieces)}
    units[0] = blocks[b""] << 10
    for prefix in prefixes[1:]:
        # Such far offsets must be whole blocks, so a node's children lie in their block as the node does in its own.
        at = blocks[prefix[:-1]] ^ prefix[-1]
        blocks[prefix] |= at & 0xFF
        units[at] = (at ^ blocks[prefix]) << 2 | 1 << 9 | (prefix in numbers) << 8 | prefix[-1]
        if prefix in numbers:
            units[blocks[prefix]] = 1 << 31 | numbers[prefix]
    return units


def check_pieces(serin: Serin, models: Path) -> Iterator[tuple[str, bool]]:
    config, rng = EncoderConfig(models / "textclassifier_actions_en.tflite"), np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, rng.integers(0, 12))) for _ in range(500)]
    expected, encoded = config.encode_with_sentencepiece(texts), np.array([text.encode() for text in texts])

    graph = Builder(File(rng))
    inputs = [graph.parameter(STRING, [1, 1]), graph.constant(I32, [1]), graph.constant(I64, LENGTH)]
    graph.apply("TextEncoder", inputs, [I32] * 3)
    graph.custom_options(config.options)
    outputs = serin.run(graph.file.serialize(), [[np.array([[text]], encoded.dtype)] for text in encoded], 1)
    got = [codes[0, : length[0]].tolist() for codes, length in zip(outputs[0::3], outputs[2::3])]
    yield f"TextEncoder: {sum(map(list.__eq__, got, expected))} of {len(texts)} texts agree", got == expected

    graph = Builder(File(rng))
    model, unused = graph.constant(U8, np.frombuffer(config.for_tokenizer(), np.uint8)), graph.constant(I32, 0)
    flags = [graph.constant(BOOL, flag) for flag in (True, True, False)]
    inputs = [model, graph.parameter(STRING, [len(texts)]), unused, unused, *flags]
    graph.apply("TFSentencepieceTokenizeOp", inputs, [I32] * 2)
    codes, splits = serin.run(graph.file.serialize(), [[encoded]], 1)
    got = [codes[start:end].tolist() for start, end in itertools.pairwise(splits)]
    agreeing = sum(map(list.__eq__, got, expected))
    yield f"TFSentencepieceTokenizeOp: {agreeing} of {len(texts)} texts agree", got == expected


GRAPH = """
input_stream: "image"
output_stream: "floats"
node {
  calculator: "ImageToTensorCalculator" input_stream: "IMAGE:image" output_stream: "TENSORS:input"
  options {
    [mediapipe.ImageToTensorCalculatorOptions.ext] {
      output_tensor_width: 192 output_tensor_height: 192 output_tensor_float_range { min: 0 max: 1 }
    }
  }
}
node { calculator: "TfLiteCustomOpResolverCalculator" output_side_packet: "OP_RESOLVER:resolver" }
node {
  calculator: "InferenceCalculator" input_stream: "TENSORS:input" output_stream: "TENSORS:outputs"
  input_side_packet: "OP_RESOLVER:resolver"
  options { [mediapipe.InferenceCalculatorOptions.ext] { model_path: "%s" delegate { xnnpack {} } } }
}
node {
  calculator: "SplitTensorVectorCalculator" input_stream: "outputs" output_stream: "chosen"
  options { [mediapipe.SplitVectorCalculatorOptions.ext] { ranges { begin: %d end: %d } } }
}
node { calculator: "TensorsToFloatsCalculator" input_stream: "TENSORS:chosen" output_stream: "FLOATS:floats" }
"""


def run_mediapipe(model: Path, image: Array, output: int) -> Array:
    import mediapipe

    results: list[Any] = []
    graph = mediapipe.CalculatorGraph(graph_config=GRAPH % (model.resolve(), output, output + 1))
    graph.observe_output_stream(
        "floats", lambda _, packet: results.extend(mediapipe.packet_getter.get_float_list(packet))
    )
    graph.start_run()
    frame = mediapipe.packet_creator.create_image_frame(image, image_format=mediapipe.ImageFormat.SRGB)
    graph.add_packet_to_input_stream("image", frame.at(0))
    graph.close()
    return np.array(results)


def check_attention(serin: Serin, models: Path) -> Iterator[tuple[str, bool]]:
    # MediaPipe depends on Matplotlib, which ships a portrait.
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    model, face = models / "mp_face_landmark_attention.tflite", Image.open(get_sample_data("grace_hopper.jpg"))
    for angle in (0, 25):
        image = np.array(face.rotate(angle, center=(262, 215)).crop((112, 65, 412, 365)).resize((192, 192)))
        outputs = serin.run(model.read_bytes(), [[image[None].astype(np.float32) / 255]], 1)
        error = max(np.abs(got.ravel() - run_mediapipe(model, image, at)).max() for at, got in enumerate(outputs))
        report = f"face mesh at {angle} degrees: off by at most {error:.1e} pixels, face score {outputs[-1].item():.1f}"
        yield report, error < 2e-3 and outputs[-1].item() > 0


# No letter here changes its size in lower case: older versions of MediaPipe then read past the text.
TEXTS = [
    *["", "To be, or not to be?", "\u00c7ok g\u00fczel", "STRA\u00dfE 12", "\u039f\u0394\u039f\u03a3"],
    *["\u041f\u0440\u0438\u0432\u0435\u0442", "\u0928\u092e\u0938\u094d\u0924\u0947"],
    *["\u5206\u4e45\u5fc5\u5408" * 40, "long " * 60, *WORDS],
]


def language_model(rng: np.random.Generator, options: dict[str, Any]) -> bytes:
    """Embeds a text by its n-grams, as the first layers of MediaPipe's language detector do."""
    graph = Builder(File(rng))
    hashing = flexbuffers.Builder()
    with hashing.Map():
        for key, value in options.items():
            hashing.Key(key)
            if isinstance(value, list):
                hashing.TypedVectorFromElements(value)
            else:
                (hashing.UInt if key == "seed" else hashing.Add)(value)
    [ids] = graph.node("NGramHash", [graph.parameter(STRING, [1])], [graph.tensor(I32)])
    graph.custom_options(bytes(hashing.Finish()))
    graph.declare(ids, [1, len(options["ngram_lengths"]), 1])
    [row] = graph.node("RESHAPE", [ids, graph.constant(I32, [1, -1])], [graph.tensor(I32)])
    graph.declare(row, [1, 1])
    table = graph.constant(U8, rng.integers(0, 256, (max(options["vocab_sizes"]) + 1, 4)))
    codebook = graph.constant(F32, rng.normal(size=(256, 3)))
    [mean] = graph.apply("KmeansEmbeddingLookup", [row, table, codebook], F32)
    graph.declare(mean, [1, 12])
    return graph.file.serialize()


def check_ngrams(serin: Serin, _: Path) -> Iterator[tuple[str, bool]]:
    from mediapipe.tasks.python import BaseOptions, text

    rng = np.random.default_rng(0)
    for options in (
        {"seed": 2**63 + 12345, "ngram_lengths": [1, 2, 3, 9], "vocab_sizes": [50, 997, 4000, 300]},
        {"seed": 7, "ngram_lengths": [4], "vocab_sizes": [999], "max_splits": 9, "lowercase_input": False},
    ):
        model = language_model(rng, options)
        settings = text.TextEmbedderOptions(BaseOptions(model_asset_buffer=model))
        with text.TextEmbedder.create_from_options(settings) as embedder:
            expected = [embedder.embed(sample).embeddings[0].embedding for sample in TEXTS]
        got = serin.run(model, [[np.array([sample.encode()])] for sample in TEXTS], 1)
        agreeing = sum(np.array_equal(ours[0], theirs) for ours, theirs in zip(got, expected))
        yield f"NGramHash, KmeansEmbeddingLookup: {agreeing} of {len(TEXTS)} texts agree", agreeing == len(TEXTS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("models", type=Path, help="the folder of the corpus's models")
    arguments = parser.parse_args()
    failures = 0
    for check in (check_pieces, check_attention, check_ngrams):
        for report, passed in check(Serin(arguments.library), arguments.models):
            print("ok  " if passed else "FAIL", report, flush=True)
            failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
