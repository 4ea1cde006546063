"""Holds the pymicro-wakeword package's probabilities through the drop-in to those that its own library gives.

Usage: wakeword.py LIBRARY
"""

import io
import multiprocessing
import subprocess
import sys
import wave

import numpy as np
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

RATE = 16000
# The package's library has no XNNPACK, and so rounds in another way, which the models feed back as state.
# On this speech, LiteRT with XNNPACK differs from that library by 0.042.
TOLERANCE = 0.045


def speak(text):
    """Synthetic speech as 16-bit samples, with silence around it."""
    recording = subprocess.check_output(["espeak-ng", "-ven-us+f3", "-s170", "--stdout", text])
    with wave.open(io.BytesIO(recording)) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), np.int16)
    resampled = np.interp(np.arange(0, len(samples), rate / RATE), np.arange(len(samples)), samples)
    return np.pad(resampled, RATE).astype(np.int16).tobytes()


def probabilities(model, library, audio):
    detector = MicroWakeWord.from_builtin(model, libtensorflowlite_c_path=library)
    return [detector.process_streaming_prob(frame) for frame in MicroWakeWordFeatures().process_streaming(audio)]


def main(library):
    words = [model.value.replace("_", " ") for model in Model]
    audio = b"".join(map(speak, [*words, "what time is it"]))
    # A process for each library, because the package loads them into one global namespace.
    with multiprocessing.Pool(1) as own, multiprocessing.Pool(1) as drop_in:
        for model in Model:
            expected = np.array(own.apply(probabilities, (model, None, audio)))
            got = np.array(drop_in.apply(probabilities, (model, library, audio)))
            error = np.abs(got - expected).max()
            print(f"{model.value}: {len(got)} frames, peak {expected.max():.3f}, largest difference {error:.4f}")
            assert expected.max() > 0.5, "the speech does not wake the model, so the comparison says little"
            assert error <= TOLERANCE


if __name__ == "__main__":
    main(sys.argv[1])
