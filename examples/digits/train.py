"""Trains digits.tflite, which reads a handwritten digit from an 8x8 picture.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.

Needs: pip install tensorflow scikit-learn
"""

import tempfile
from pathlib import Path

import keras
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

DARKEST = 16


def train() -> keras.Model:
    digits = load_digits()
    images = (digits.images[..., None] / DARKEST).astype("float32")
    x, test_x, y, test_y = train_test_split(images, digits.target, test_size=0.2, random_state=0)
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.RandomTranslation(0.08, 0.08, fill_mode="constant"),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, batch_size=64, epochs=40, verbose=0)
    print(f"accuracy on {len(test_y)} held-out digits: {model.evaluate(test_x, test_y, verbose=0)[1]:.3f}")
    return model


def convert(model: keras.Model) -> bytes:
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda image: {"probabilities": model(image, training=False)},
        [tf.TensorSpec((None, 8, 8, 1), tf.float32, name="image")],
    )
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        return bytes(tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"]).convert())


if __name__ == "__main__":
    Path(__file__).with_name("digits.tflite").write_bytes(convert(train()))
