"""Writes `classifier`, the example SavedModel beside this file. It needs TensorFlow."""

from pathlib import Path

import numpy as np
import tensorflow as tf


def main() -> None:
    generator = np.random.default_rng(0)
    model = tf.Module()
    model.hidden = tf.Variable(generator.normal(size=(4, 8)), dtype=tf.float32, name="hidden")
    model.head = tf.Variable(generator.normal(size=(8, 3)), dtype=tf.float32, name="head")
    model.rows = tf.Variable(0, name="rows")

    def classify(features: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = tf.nn.softmax(tf.nn.relu(features @ model.hidden) @ model.head)
        return {"probabilities": probabilities, "label": tf.argmax(probabilities, 1, tf.int32)}

    def count(features: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"seen": model.rows.assign_add(tf.shape(features)[0])}

    spec = [tf.TensorSpec([None, 4], name="features")]
    signatures = {
        "serving_default": tf.function(classify, input_signature=spec),
        "count": tf.function(count, input_signature=spec),
    }
    folder = Path(__file__).with_name("classifier")
    tf.saved_model.save(model, str(folder), signatures)
    (folder / "fingerprint.pb").unlink()
    (folder / "assets").rmdir()


if __name__ == "__main__":
    main()
