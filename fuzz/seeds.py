#!/usr/bin/env python3
"""Writes the fuzzer's seeds into FOLDER/TARGET, from the generators of the other tests.

`litert` needs ai-edge-litert; `tensorflow` and `keras` need TensorFlow and tf-keras; `corpus` needs ../shared.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
# Small seeds run fast, and a change to one is likely to matter.
MOST_BYTES = {"operators": 24_000, "graphdef": 100_000, "manifest": 100_000, "keras": 100_000}
TRIES = 6

# A target, a name and a file.
Seeds = Iterator[tuple[str, str, bytes]]


def generator(folder: str, module: str) -> Any:
    sys.path.insert(0, str(ROOT / "tests" / folder))
    return import_module(module)


def unshared_operators(b: Any, elements: Any) -> dict[str, tuple[list[int], list[Any], Any]]:
    """The inputs, output types and options of each built-in custom operator that LiteRT lacks."""
    f32, i32, i64, string = elements.F32, elements.I32, elements.I64, elements.STRING
    flatbuffers = import_module("flatbuffers")

    def table(fields: dict[int, Any]) -> bytes:
        writer = flatbuffers.Builder()

        def write(fields: dict[int, Any]) -> Any:
            offsets = {key: write(v) for key, v in fields.items() if isinstance(v, dict)}
            offsets |= {key: writer.CreateNumpyVector(v) for key, v in fields.items() if isinstance(v, np.ndarray)}
            writer.StartObject(max(fields) + 1)
            for key, value in fields.items():
                put = writer.PrependUOffsetTRelativeSlot if key in offsets else writer.PrependInt32Slot
                put(key, offsets.get(key, value), -1)
            return writer.EndObject()

        writer.Finish(write(fields))
        return bytes(writer.Output())

    def ints(*values: int) -> bytes:
        return np.int32(values).tobytes()  # type: ignore[arg-type]

    # A trie that holds "a".
    trie = np.zeros(100, np.uint32)
    trie[[97, 96]] = [97 | 1 << 8 | 1 << 10, 1 << 31]
    scores, words = np.array([-1, -2], np.float32), np.frombuffer(b"a\0b\0", np.uint8)
    encoder = table({3: 2, 5: trie.view(np.uint8), 6: words, 10: scores, 11: words, 12: np.array([0, 2], "i"), 13: 1})
    pieces = np.frombuffer(table({3: 2, 6: {0: trie}, 7: scores, 8: 1, 9: 1, 11: {0: trie}, 12: words}), np.uint8)
    image, matrix, points = b.data(f32, [1, 4, 4, 2]), b.data(f32, [1, 4, 4], 0, 1), b.data(f32, [1, 4, 3])
    texts, flag, two = b.data(string, [1, 2]), b.data(elements.BOOL, []), b.constant(i32, [2])
    talk, crop = [two, b.constant(i64, 6), b.data(i32, [1, 2])], {"output_width": 3, "output_height": 2}
    turn = {"subset_idxs": [0, 1], "left_rotation_idx": 0, "right_rotation_idx": 2, "scale_x": 1.5, "scale_y": 1.5}
    hashing = {"hash_function": [0.5, 1.5], "num_hash": 1, "num_bits": 2, "ngram_size": 2, "max_skip_size": 1}
    hashing |= dict.fromkeys(["preprocess", "remove_punctuation", "normalize_repetition", "include_all_ngrams"], True)
    phrases = {"blacklist": ["two words", "se.*"], "blacklist_category": [1, 2], "categories": 3, "max_skip_size": 1}
    ragged = [b.constant(i32, [-1, 3]), b.data(i32, [4]), b.constant(i32, 9), b.constant(i64, [0, 3, 4])]
    weights = [b.data(f32, [3, 2, 2, 2], constant=1), b.data(f32, [3], constant=1)]
    return {
        "BLACKLIST": ([texts], [f32], phrases),
        "Convolution2DTransposeBias": ([image, *weights], [f32], ints(1, 2, 2)),
        "DistanceDiversification": ([b.data(f32, [4, 4]), b.data(f32, [1]), two], [i32, i32], b"\0"),
        "KmeansEmbeddingLookup": (
            [b.data(i32, [1, 4], 0, 3), b.data(elements.U8, [4, 2], 0, 2), b.data(f32, [3, 2])],
            [f32],
            b"\0",
        ),
        "Landmarks2TransformMatrix": ([points], [f32], crop | turn),
        "MaxPoolingWithArgmax2D": ([image], [f32, f32], ints(1, 2, 2, 2, 2, 0)),
        "MaxUnpooling2D": ([image, b.data(f32, [1, 4, 4, 2], 0, 1)], [f32], ints(1, 2, 2, 2, 2, 0)),
        "NGramHash": ([texts], [i32], {"seed": 7, "ngram_lengths": [1, 3], "vocab_sizes": [5, 9], "max_splits": 8}),
        "RaggedRange": ([b.data(i32, [3], 0, 4), b.constant(i32, 5), two], [i32, i32], b"\0"),
        "RaggedTensorToTensor": (ragged, [i32], {"row_partition_types": ["ROW_SPLITS"]}),
        "RandomUniform": ([two], [f32], b"\0"),
        "STRING_PROJECTION": ([texts], [f32], hashing | {"token_separators": ",", "char_level": False}),
        "TFSentencepieceTokenizeOp": (
            [b.constant(elements.U8, pieces), texts, two, two, *[flag] * 3],
            [i32] * 2,
            b"\0",
        ),
        "TextEncoder": ([texts, *talk], [i32] * 4, {"text_encoder_config": encoder}),
        "TextEncoder3S": ([texts, *talk], [i32] * 4, b"\0"),
        "TokenEncoder": ([b.data(i32, [1, 2], 0, 4), *talk], [i32] * 3, b"\0"),
        "TransformLandmarks": ([points, matrix], [f32], b"\0"),
        "TransformTensorBilinear": ([image, matrix], [f32], crop),
    }


def litert() -> Seeds:
    """The smallest of a few models of each operator in each type."""
    builder, elements = generator("differential", "builder"), generator("differential", "elements")
    dumps = import_module("flatbuffers.flexbuffers").Dumps

    def start(name: str, seed: int) -> Any:
        return builder.Builder(builder.File(np.random.default_rng([seed, zlib.crc32(name.encode())])))

    def keep_inputs(b: Any) -> Any:
        """Gives each input a buffer, whose values the fuzzer feeds to it."""
        for number, draw in zip(b.graph.inputs, b.file.draws):
            values = np.asarray(draw())
            b.graph.tensors[number].buffer = len(b.file.buffers)
            b.file.buffers.append(elements.STRING.encode(values) if values.dtype.kind == "S" else values.tobytes())
        return b.file

    for family in generator("differential", "cases").FAMILIES:
        files = []
        for seed in range(TRIES * family.weight):
            family.build(b := start(family.name, seed), family.operator, family.kind)
            files.append(keep_inputs(b))
            if sum(sum(map(len, file.buffers)) < 2000 for file in files) == family.weight:
                break
        files.sort(key=lambda file: sum(map(len, file.buffers)))
        for index, file in enumerate(files[: family.weight]):
            yield "operators", f"{family.name}_{index}", file.serialize()
    for name in unshared_operators(start("", 0), elements):
        inputs, kinds, options = unshared_operators(b := start(name, 0), elements)[name]
        b.apply(name, inputs, kinds)
        b.custom_options(options if isinstance(options, bytes) else bytes(dumps(options)))
        yield "operators", name, keep_inputs(b).serialize()


def tensorflow() -> Seeds:
    """Each output of each generated graph as a graph of its own: binary with placeholders, and JSON with constants."""
    cases, tf = generator("tensorflow", "make_cases"), import_module("tensorflow")
    as_json = import_module("google.protobuf.json_format").MessageToDict
    writers: list[tuple[str, Any, Callable[..., Any]]] = [
        ("function", cases.FUNCTIONS + cases.applied.FUNCTIONS, lambda *case: cases.from_function(*case, False)),
        ("session", cases.SESSIONS, cases.from_session),
        ("flex", cases.FLEX, cases.as_flex),
        ("flex", cases.applied.FLEX_SESSIONS, lambda *case: cases.from_session(*case, flex=True)),
    ]
    for kind, case, write in ((kind, case, write) for kind, listed, write in writers for case in listed):
        arrays, function = case(cases.Inputs(0))
        inputs = {f"input{index}": array for index, array in enumerate(arrays)}
        file, outputs = write(function, inputs)
        if kind == "flex":
            yield "operators", f"flex_{case.__name__}", file
            continue
        whole = tf.compat.v1.GraphDef.FromString(file)
        yield "graphdef", f"{kind}_{case.__name__}", file
        for name in outputs:
            graph = tf.compat.v1.graph_util.extract_sub_graph(whole, [name.split(":")[0]])
            if not any(attr.HasField("func") or attr.list.func for n in graph.node for attr in n.attr.values()):
                graph.ClearField("library")
            yield "graphdef", f"{kind}_{case.__name__}_{name}.pb", graph.SerializeToString()
            for node in (node for node in graph.node if node.name in inputs):
                node.op = "Const"
                node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(inputs[node.name]))
            # Listed values can be changed one by one, and fit any larger shape.
            for tensor in (node.attr["value"].tensor for node in graph.node if node.op == "Const"):
                lists = {1: tensor.float_val, 3: tensor.int_val, 9: tensor.int64_val}
                if tensor.tensor_content and tensor.dtype in lists:
                    lists[tensor.dtype].extend(tf.make_ndarray(tensor).ravel()[:24].tolist())
                    tensor.ClearField("tensor_content")
            text = json.dumps({"modelTopology": as_json(graph)})
            yield "graphdef", f"{kind}_{case.__name__}_{name}.json", text.encode()


def keras() -> Seeds:
    compare = generator("keras", "compare")
    with tempfile.TemporaryDirectory() as folder:
        for version, module in compare.KERAS.items():
            for name, function, inputs in (case for cases in compare.FAMILIES for case in cases(module, version == 3)):
                path = Path(folder, "model.keras")
                try:
                    compare.build(module, function, inputs).save(path)
                except Exception as error:  # noqa: BLE001
                    print(f"Keras {version} cannot save {name}: {type(error).__name__}", file=sys.stderr)
                    continue
                yield "keras", f"{version}_{name}", path.read_bytes()


def bundle(folder: Path, model: Path) -> bytes:
    """A model and the files beside it, as one file."""
    manifest, file = folder / "weights_manifest.json", BytesIO()
    shards = [path for path in sorted(folder.iterdir()) if path not in (model, manifest) and path.suffix != ".npz"]
    with zipfile.ZipFile(file, "w") as archive:
        listing = {"version": 1, "signatures": {}, "shards": [path.name for path in shards]}
        archive.writestr("serin/bundle.json", json.dumps(listing))
        archive.write(model, "serin/model")
        if manifest.exists():
            archive.write(manifest, "serin/weights")
        for index, path in enumerate(shards):
            archive.write(path, f"serin/shards/{index}")
    return file.getvalue()


def corpus() -> Seeds:
    folder = ROOT.parent / "shared/corpus"
    for path in folder.glob("[om]*/**/*.tflite"):
        yield "operators", f"corpus_{path.stem}", path.read_bytes()
    for path in folder.glob("formats/*/*/*"):
        target, name = "keras" if path.parts[-3] == "keras" else "graphdef", f"corpus_{path.parent.name}"
        if path.name in ("model.json", "tensorflowjs_model.pb"):
            yield "manifest", name, bundle(path.parent, path)
        elif path.stem == "model":
            yield target, name, path.read_bytes()


def main() -> None:
    sources = {source.__name__: source for source in (litert, tensorflow, keras, corpus)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sources", nargs="+", choices=sources)
    args = parser.parse_args()
    for target, name, file in (seed for source in args.sources for seed in sources[source]()):
        if len(file) <= MOST_BYTES[target]:
            (args.folder / target).mkdir(parents=True, exist_ok=True)
            (args.folder / target / name.replace("/", "_")).write_bytes(file)


if __name__ == "__main__":
    main()
