"""Holds the decoders against Pillow, OpenCV, SciPy and the tokenisers' own packages.

Usage: python tests/pipeline/peers.py target/release/serin [PHOTO]...
It needs numpy, opencv-python-headless, pillow, scipy, sentencepiece and tokenizers (before 1.0).
"""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import sentencepiece
from PIL import Image, ImageOps
from scipy import signal
from scipy.io import wavfile
from tokenizers import BertWordPieceTokenizer

ROOT = Path(__file__).resolve().parents[2]
AWKWARD = [
    "Héllo,  WORLD!\tnaïve café İstanbul ﬁn ½ ｆｕｌｌ",
    "中文字符 and 한국어, ΟΔΟΙ ελληνικά; emoji 😀😀 don't <sep> x<sep>y",
    "  \u200b zero\u200bwidth\u00a0space\u3000 e\u0301 \x07bell ",
    "a" * 120,
    " ",
]


def decode(feature, *arguments):
    """The decoded tensor for each argument."""
    file = {"inputs": {"name": "x", **feature}, "inference": "none", "outputs": []}
    Path("pipeline.json").write_text(json.dumps(file))
    command = [SERIN, "run", ROOT / "examples/digits/digits.tflite", "--pipeline", "pipeline.json", "--json"]
    answers = json.loads(subprocess.run([*command, *arguments], check=True, stdout=subprocess.PIPE).stdout)
    tensors = [answer["tensors"]["x"] for answer in answers]
    return [np.array(tensor["values"]).reshape(tensor["shape"]) for tensor in tensors]


def report(name, error, most):
    print(f"{name}: {error:.4f}")
    assert error <= most, f"{name} is past {most}"


def check_photo(path):
    photo = Image.open(path).convert("RGB")
    saves = [(f"{mode}.png", photo.convert(mode), {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    saves += [(f"{mode}.jpg", photo.convert(mode), {}) for mode in ("RGB", "L", "CMYK")]
    saves += [("progressive.JPG", photo, {"progressive": True}), ("444.jpg", photo, {"subsampling": 0})]
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        saves.append((f"exif{orientation}.jpg", photo, {"exif": exif}))
    for name, image, options in saves:
        image.save(name, **options)
    names = [name for name, _, _ in saves]
    decoded = decode({"type": "image", "dtype": "uint8", "shape": [-1, -1, 3]}, *names)
    wanted = [np.asarray(ImageOps.exif_transpose(Image.open(name)).convert("RGB")) for name in names]
    errors = [np.abs(ours - theirs).mean() for ours, theirs in zip(decoded, wanted, strict=True)]
    report(f"{path.name}, the worst of {len(names)} files against Pillow", max(errors), 0.5)

    for size in (224, 160), (700, 500):
        peers = {
            "bilinear": cv2.resize(np.asarray(photo), size, interpolation=cv2.INTER_LINEAR),
            "antialias": np.asarray(photo.resize(size, Image.Resampling.BILINEAR)),
        }
        for name, theirs in peers.items():
            (ours,) = decode({"type": "image", "shape": theirs.shape, "filter": name}, "RGB.png")
            report(f"{path.name}, {name} to {size}", np.abs(ours - theirs).mean(), 0.5)


def check_sound():
    for rate in 8000, 22050, 44100, 48000:
        seconds = np.arange(rate) / rate
        sound = sum(np.sin(2 * np.pi * hertz * seconds) for hertz in (110, 440, 1500, 3000)) / 5
        wavfile.write("sound.wav", rate, np.stack([sound * 32767] * 2, axis=1).astype(np.int16))
        (ours,) = decode({"type": "audio", "sample_rate": 16000, "shape": [-1]}, "sound.wav")
        theirs = signal.resample_poly(sound, 16000, rate)
        # Spectra, since the two filters' delays differ by less than a sample.
        spectra = [np.abs(np.fft.rfft(clip.ravel()[800:-800][:14400])) / 7200 for clip in (ours, theirs)]
        report(f"{rate} Hz against SciPy", np.abs(spectra[0] - spectra[1]).max(), 0.002)


def check_texts(name, feature, texts, encode):
    tensors = decode({"type": "text", "dtype": "int32", "shape": [-1], **feature}, *(f"--text={t}" for t in texts))
    wrong = [text for text, ids in zip(texts, tensors, strict=True) if ids.tolist() != encode(text)]
    report(f"{name}, how many of {len(texts)} texts differ {wrong[:3]}", len(wrong), 0)


def check_tokenizers():
    lines = [line for path in sorted((ROOT / "src/graph").glob("*.rs")) for line in path.read_text().splitlines()]
    lines = [line for line in lines if line.strip()]
    texts = lines[::4] + AWKWARD
    for lowercase in True, False:
        trainer = BertWordPieceTokenizer(lowercase=lowercase)
        trainer.train_from_iterator(lines + AWKWARD, vocab_size=600, min_frequency=1, show_progress=False)
        (vocabulary,) = trainer.save_model(".")
        bert = BertWordPieceTokenizer(vocabulary, lowercase=lowercase)
        feature = {"tokenizer": "wordpiece", "vocabulary": vocabulary}
        check_texts("WordPiece", feature, texts, lambda text, bert=bert: bert.encode(text).ids)

    variants = [{}, {"byte_fallback": True}, {"add_dummy_prefix": False, "remove_extra_whitespaces": False}]
    for kind in "unigram", "bpe":
        for options in variants:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_prefix="pieces",
                model_type=kind,
                vocab_size=600,
                user_defined_symbols=["<sep>"],
                minloglevel=2,
                **options,
            )
            peer = sentencepiece.SentencePieceProcessor(model_file="pieces.model")
            feature = {"tokenizer": "sentencepiece", "vocabulary": "pieces.model"}
            check_texts(f"SentencePiece {kind} {options}", feature, texts, peer.encode)


if __name__ == "__main__":
    SERIN, *PHOTOS = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        check_tokenizers()
        check_sound()
        for path in PHOTOS:
            check_photo(path)
