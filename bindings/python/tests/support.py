"""The models of tests/support/models.rs, and small ones that are built here."""

import os
from pathlib import Path

import flatbuffers
import numpy as np
import serin
from ai_edge_litert import schema_py_generated as schema

MODELS = Path(os.environ["SERIN_TEST_MODELS"])
ROOT = Path(__file__).parents[3]
PICTURE = "..#####. ..#####. .....##. ....##.. ....##.. ...##... ...##... ...#...."
SEVEN = np.array([[dot == "#" for dot in row] for row in PICTURE.split()], np.float32)


def path(name):
    return MODELS / f"{name}.tflite"


def load(name, **options):
    return serin.Model.from_file(path(name), **options)


def start(name, **options):
    return serin.Interpreter(load(name), **options)


def floats(*values):
    return np.array(values, np.float32)


def edited(name, edit):
    """The bytes of a model, after `edit` has changed its first subgraph."""
    model = schema.ModelT.InitFromPackedBuf(bytearray(path(name).read_bytes()))
    edit(model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def echo(element_type, shape):
    """A model whose one input is its output."""

    def retype(graph):
        tensor = graph.tensors[0]
        tensor.type = getattr(schema.TensorType, element_type.upper())
        tensor.shape = shape
        tensor.shapeSignature = None
        tensor.quantization = None

    return edited("quantized", retype)
