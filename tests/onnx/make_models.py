"""Writes real ONNX models, with ONNX Runtime's outputs, as a corpus: make_models.py FOLDER STEP...

The step `download` needs the network. The others export, quantise and record, and need none.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
CHECKPOINTS = {
    "whisper": "openai/whisper-tiny",
    "resnet": "microsoft/resnet-50",
    "vit": "facebook/dinov2-small",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
SENTENCE = "A small bird sang on the fence while the rain kept falling over the quiet town. " * 7
TOKENS = 128
# Whisper's encoder is cut to 8 seconds of sound.
WHISPER_POSITIONS = 400
# The largest difference from ONNX Runtime, as a share of an output's peak.
FLOAT_TOLERANCE = 1e-3


def download():
    from huggingface_hub import snapshot_download

    variants = [f"onnx/model{suffix}.onnx" for suffix in ("", "_quantized")]
    snapshot_download(MINILM, local_dir="hub/minilm", allow_patterns=["*.json", *variants])
    snapshot_download("rhasspy/piper-voices", local_dir="hub/piper", allow_patterns=[PIPER_VOICE])
    for name, repository in CHECKPOINTS.items():
        wanted = ["*.json", "*.txt", "model.safetensors"]
        snapshot_download(repository, local_dir=f"hub/{name}", allow_patterns=wanted, ignore_patterns=["*/*"])


def place(name):
    Path(name).mkdir(exist_ok=True)
    return f"{name}/model.onnx"


def run(name, inputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(place(name), providers=["CPUExecutionProvider"])
    return session.run(None, {value.name: given for value, given in zip(session.get_inputs(), inputs, strict=True)})


def record(name, inputs, original=None):
    """A model that rounds may be as far from ONNX Runtime as that is from the float `original`.

    Two runtimes that round the same sums in another order soon pick other steps, so nothing closer can be asked.
    """
    outputs = run(name, inputs)
    entry = {"model": "model.onnx", "uses": [], "atol": [FLOAT_TOLERANCE * float(np.abs(x).max()) for x in outputs]}
    if original:
        errors = [np.abs(rounded - exact) for rounded, exact in zip(outputs, run(original, inputs), strict=True)]
        entry |= {"atol": [None] * len(errors), "mean_atol": [float(error.mean()) for error in errors]}
    arrays = {f"in:{index}": x for index, x in enumerate(inputs)} | {
        f"out:{index}": x for index, x in enumerate(outputs)
    }
    np.savez(f"{name}/case.npz", **arrays)
    listing = Path("manifest.json")
    manifest = json.loads(listing.read_text()) if listing.exists() else {}
    listing.write_text(json.dumps(manifest | {name: entry}, indent=1))


def export(name, module, inputs, **options):
    import torch

    with torch.no_grad():
        torch.onnx.export(module.eval(), tuple(map(torch.from_numpy, inputs)), place(name), **options)
    record(name, inputs)


def first_output(model, *names):
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(**dict(zip(names, inputs, strict=True)))[0]

    return FirstOutput()


def quantize_statically(original, name, inputs, **options):
    import onnx
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = [{onnx.load(place(original)).graph.input[0].name: inputs[0]}]

        def get_next(self):
            return self.left.pop() if self.left else None

    quantization.quantize_static(place(original), place(name), Samples(), per_channel=True, **options)
    record(name, inputs, original)


def tokens(folder, keys):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_padding(length=TOKENS)
    encoding = tokenizer.encode(SENTENCE)
    return [np.array([getattr(encoding, key)], np.int64) for key in keys]


def picture(side):
    """Waves and noise between 0 and 1, with the channels first."""
    y, x = np.mgrid[:side, :side] / side
    waves = np.stack([np.sin(17 * x * y), np.cos(23 * x + 5 * y), np.sin(40 * (x - y) ** 2)])
    return (0.5 + 0.4 * waves + np.random.default_rng(0).uniform(-0.1, 0.1, waves.shape))[None].astype(np.float32)


def minilm():
    from onnxruntime.transformers import optimizer

    inputs = tokens("hub/minilm", ["ids", "attention_mask", "type_ids"])
    shutil.copy("hub/minilm/onnx/model.onnx", place("minilm"))
    shutil.copy("hub/minilm/tokenizer.json", "minilm")
    record("minilm", inputs)
    shutil.copy("hub/minilm/onnx/model_quantized.onnx", place("minilm_quantized"))
    record("minilm_quantized", inputs, "minilm")
    fused = optimizer.optimize_model(place("minilm"), "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(place("minilm_fused"))
    record("minilm_fused", inputs)


def piper():
    shutil.copy(f"hub/piper/{PIPER_VOICE}", place("piper"))
    phonemes = np.zeros((1, 61), np.int64)
    phonemes[0, ::2] = np.random.default_rng(0).integers(14, 60, 31)
    # The first and the last scale are those of the noise. Without it, the voice is the same in each run.
    record("piper", [phonemes, np.array([phonemes.size], np.int64), np.array([0, 1, 0], np.float32)])


def whisper():
    import torch
    import transformers

    model = transformers.WhisperModel.from_pretrained("hub/whisper")
    encoder = model.encoder
    encoder.config.max_source_positions = WHISPER_POSITIONS
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:WHISPER_POSITIONS])
    features = np.ascontiguousarray(picture(2 * WHISPER_POSITIONS)[:, 0, :80]) - 0.5
    export("whisper_encoder", first_output(encoder, "input_features"), [features], dynamo=False)
    inputs = [np.arange(50258, 50258 + 24)[None], run("whisper_encoder", [features])[0]]
    model.decoder.config.use_cache = False
    export("whisper_decoder", first_output(model.decoder, "input_ids", "encoder_hidden_states"), inputs, dynamo=True)


def resnet():
    import transformers
    from onnxruntime.quantization import QuantFormat, QuantType

    inputs = [4 * picture(224) - 2]
    model = transformers.AutoModelForImageClassification.from_pretrained("hub/resnet")
    export("resnet50", first_output(model, "pixel_values"), inputs, dynamo=False)
    quantize_statically("resnet50", "resnet50_qdq", inputs, activation_type=QuantType.QUInt8)
    operators = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    quantize_statically("resnet50", "resnet50_qlinear", inputs, **operators)


def vit():
    import transformers

    model = transformers.AutoModel.from_pretrained("hub/vit")
    export("vit", first_output(model, "pixel_values"), [4 * picture(224) - 2], dynamo=True)


def distilbert():
    import transformers
    from onnxruntime.quantization import quantize_dynamic

    names = ["input_ids", "attention_mask"]
    inputs = tokens("hub/minilm", ["ids", "attention_mask"])
    model = first_output(transformers.AutoModel.from_pretrained("hub/distilbert"), *names)
    free = {name: {0: "batch", 1: "tokens"} for name in names}
    export("distilbert", model, inputs, dynamo=False, input_names=names, dynamic_axes=free)
    quantize_dynamic(place("distilbert"), place("distilbert_dynamic"))
    record("distilbert_dynamic", inputs, "distilbert")


def yolo():
    import torch
    from onnxruntime.quantization import QuantType
    from ultralytics import YOLO

    inputs = [picture(640)]
    torch.manual_seed(0)
    detector = YOLO("yolo11n.yaml")
    model = detector.model.requires_grad_(False)
    # Batch norms fitted to the picture keep random weights from fading to nothing.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.3)
    model.train()(torch.from_numpy(inputs[0]))
    shutil.move(detector.export(format="onnx", simplify=False), place("yolo11n"))
    record("yolo11n", inputs)
    quantize_statically("yolo11n", "yolo11n_qdq", inputs, activation_type=QuantType.QUInt8)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    steps = {step.__name__: step for step in (download, minilm, piper, whisper, resnet, vit, distilbert, yolo)}
    for step in sys.argv[2:]:
        steps[step]()
