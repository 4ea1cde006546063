"""Holds `serin generate` and Whisper's transcripts to PyTorch's, on models that Google's converter exports.

Usage: generation.py SERIN FOLDER, with the Python of the converter. FOLDER has the exports `smollm2` and `whisper`, and
their sources under `hub`. Other families are exported there with a few layers of random weights.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import torch
import transformers
from litert_torch.generative.export_hf import export
from scipy.signal import resample_poly

SERIN = sys.argv[1]
FOLDER = Path(sys.argv[2])
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 49152,
    "initializer_range": 0.3,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
LOCAL_LAYERS = ["sliding_attention", "full_attention", "sliding_attention"]
LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
QWEN3 = transformers.Qwen3Config(**SIZES)
GEMMA3 = transformers.Gemma3TextConfig(**SIZES, sliding_window=24, layer_types=LOCAL_LAYERS)
RING = {"sliding_window_ring_buffer_size": 32, "apply_gpu_composites": True, "enable_gpu_dynamic_prefill": True}
# Each has a config, and options for the converter.
FAMILIES = {
    "qwen3": (QWEN3, {}),
    "qwen3_composites": (QWEN3, {"apply_gpu_composites": True}),
    "qwen3_5": (transformers.Qwen3_5TextConfig(**SIZES, **LINEAR_ATTENTION), {}),
    "gemma3": (GEMMA3, {"externalize_embedder": True}),
    "gemma3_ring": (GEMMA3, {"externalize_embedder": True, **RING}),
}
PROMPTS = ["Hello there", " ".join(f"On day {day} it rained." for day in range(22))]
SENTENCES = [
    ("en", "The quick brown fox jumps over the lazy dog."),
    ("en", "Please set a timer for twenty minutes, and remind me to water the garden tomorrow morning."),
    ("en", "What is the weather like today? I would like to go for a walk."),
    ("de", "Guten Morgen, wie geht es dir heute?"),
]
RATE = 16000


def serin(*arguments):
    return json.loads(subprocess.check_output([SERIN, *map(str, arguments), "--json"]))


def report(name, got, expected):
    print(f"{name}: the same" if got == expected else f"{name}: got {got}, expected {expected}", flush=True)
    return got == expected


def check_smollm2():
    folder = FOLDER / "smollm2"
    expected = json.loads((folder / "expected.json").read_text())
    model = [folder / "model.tflite", "--tokenizer", folder / "tokenizer.json"]
    got = serin("generate", *model, "--prompt", expected["question"], "--max-tokens", 40, "--temperature", 0)
    for key in "prompt_tokens", "tokens", "text":
        yield report(f"smollm2, {key}", got[key], expected[key])


def check_family(name):
    config, own_options = FAMILIES[name]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    file = FOLDER / name / "model.litertlm"
    if not file.exists():
        source = FOLDER / "hub" / name
        model.save_pretrained(source)
        transformers.AutoTokenizer.from_pretrained(FOLDER / "hub/smollm2").save_pretrained(source)
        options = {"prefill_lengths": [16, 64], "cache_length": 256, "quantization_recipe": ""}
        export.export(model=str(source), output_dir=str(file.parent), **options, **own_options)
    for prompt in PROMPTS:
        got = serin("generate", file, "--raw", "--prompt", prompt, "--max-tokens", 40, "--temperature", 0)
        tokens = model.generate(torch.tensor([got["prompt_tokens"]]), do_sample=False, max_new_tokens=40)
        count = len(got["prompt_tokens"])
        yield report(f"{name}, after {count} tokens", got["tokens"], tokens[0, count:].tolist())


def speak(voice, text, path):
    """Writes the text as speech at Whisper's rate, and gives its samples."""
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
    with wave.open(str(path)) as spoken:
        samples = np.frombuffer(spoken.readframes(spoken.getnframes()), np.int16)
        samples = resample_poly(samples * 0.8, RATE, spoken.getframerate()).astype(np.int16)
    with wave.open(str(path), "wb") as saved:
        saved.setparams((1, 2, RATE, 0, "NONE", ""))
        saved.writeframes(samples.tobytes())
    return samples / 32768


def check_whisper():
    source = FOLDER / "hub/whisper"
    processor = transformers.AutoProcessor.from_pretrained(source)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(source)
    for index, (voice, text) in enumerate(SENTENCES):
        sound = FOLDER / f"whisper/sentence{index}.wav"
        features = processor(speak(voice, text, sound), sampling_rate=RATE, return_tensors="pt").input_features
        expected = processor.batch_decode(model.generate(features), skip_special_tokens=True)[0].strip()
        [answer] = serin("run", FOLDER / "whisper/asr_model.tflite", sound, "--tokenizer", source / "tokenizer.json")
        yield report(f"whisper, {expected!r}", answer["tensors"]["transcript"]["values"][0], expected)


results = [*check_smollm2(), *(same for name in FAMILIES for same in check_family(name)), *check_whisper()]
sys.exit(not all(results))
