"""Train a small network on scikit-learn's handwritten digits, then predict and export.

python examples/train_digits.py [--model_dir DIR] [--trace]

The data is the test set of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository). It comes with scikit-learn, in the extra ``examples``.
"""

import argparse
import tempfile

from npu_bridge.npu_init import NPUAdamWOptimizer, NPUEstimator, NPURunConfig, tf

# isort: split
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

STEPS = 2000
STEPS_PER_LOOP = 200
BATCH_SIZE = 64


def model_fn(features, labels, mode):
    hidden = tf.layers.dense(features["pixels"], 128, tf.nn.relu)
    hidden = tf.layers.dropout(hidden, 0.2, training=mode == tf.estimator.ModeKeys.TRAIN)
    logits = tf.layers.dense(hidden, 10)
    digit = tf.argmax(logits, axis=1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        predictions = {"digit": digit, "probabilities": tf.nn.softmax(logits)}
        return tf.estimator.EstimatorSpec(mode, predictions)

    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"accuracy": tf.metrics.accuracy(labels, digit)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    optimizer = NPUAdamWOptimizer(3e-3, weight_decay=0.01, exclude_from_weight_decay=["bias"])
    train_op = optimizer.minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def input_fn(pixels, labels, training=False):
    def make_dataset():
        dataset = tf.data.Dataset.from_tensor_slices(({"pixels": pixels}, labels))
        if training:
            dataset = dataset.shuffle(len(labels)).repeat()
        return dataset.batch(BATCH_SIZE, drop_remainder=training)

    return make_dataset


def serving_input_fn():
    features = {"pixels": tf.placeholder(tf.float32, [None, 64], "pixels")}
    return tf.estimator.export.ServingInputReceiver(features, features)


class ProgressHook(tf.train.SessionRunHook):
    """Prints the loss once per device loop, as it is in the loop's last step."""

    def before_run(self, run_context):
        return tf.train.SessionRunArgs(tf.get_collection(tf.GraphKeys.LOSSES)[0])

    def after_run(self, run_context, run_values):
        step = run_context.session.run(tf.train.get_global_step())
        print(f"step {step:5}  loss {run_values.results:.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model_dir", help="default: a new temporary folder")
    parser.add_argument("--trace", action="store_true", help="write timeline-*.json there")
    args = parser.parse_args()
    model_dir = args.model_dir or tempfile.mkdtemp(prefix="digits-")

    pixels, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        (pixels / 16).astype("float32"), labels, test_size=0.2, random_state=0
    )
    config = NPURunConfig(
        iterations_per_loop=STEPS_PER_LOOP,
        model_dir=model_dir,
        tf_random_seed=0,
        save_checkpoints_steps=STEPS // 2,
    )
    estimator = NPUEstimator(model_fn, config=config)

    hooks = [ProgressHook()]
    if args.trace:
        hooks.append(tf.train.ProfilerHook(save_steps=STEPS // 2, output_dir=model_dir))
    estimator.train(input_fn(train_x, train_y, training=True), hooks, max_steps=STEPS)

    accuracy = estimator.evaluate(input_fn(test_x, test_y))["accuracy"]
    print(f"accuracy on {len(test_y)} held-out digits: {accuracy:.1%}")
    predicted = [int(row["digit"]) for row in estimator.predict(input_fn(test_x[:12], test_y[:12]))]
    print(f"predicted {predicted}\nactual    {test_y[:12].tolist()}")
    export = estimator.export_saved_model(f"{model_dir}/export", serving_input_fn)
    print(f"exported to {export.decode()}")


if __name__ == "__main__":
    main()
