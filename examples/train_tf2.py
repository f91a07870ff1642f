"""Train a Keras network on scikit-learn's handwritten digits, in TensorFlow 2 and mixed precision.

python examples/train_tf2.py [--precision_mode MODE]

The data is the test set of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository). It comes with scikit-learn, in the extra ``examples``.
"""

import argparse

import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import npu_device

EPOCHS = 20
BATCH_SIZE = 60


def batches(pixels, labels, training=False):
    dataset = tf.data.Dataset.from_tensor_slices((pixels, labels))
    if training:
        dataset = dataset.shuffle(len(labels))
    return dataset.batch(BATCH_SIZE, drop_remainder=True)  # A card compiles for one shape.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--precision_mode", default="allow_mix_precision")
    args = parser.parse_args()

    npu_device.global_options().precision_mode = args.precision_mode
    npu_device.open().as_default()
    tf.keras.utils.set_random_seed(0)

    pixels, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        (pixels / 16).astype("float32"), labels, test_size=6 * BATCH_SIZE, random_state=0
    )
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Dense(128, "relu"), layers.Dropout(0.2), layers.Dense(10)])
    model.compile(
        tf.keras.optimizers.Adam(5e-3),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    model.fit(batches(train_x, train_y, training=True), epochs=EPOCHS, verbose=2)

    _, accuracy = model.evaluate(batches(test_x, test_y), verbose=0)
    print(f"accuracy on {len(test_y)} held-out digits: {accuracy:.1%}")


if __name__ == "__main__":
    main()
