"""Quantization-aware training."""

import numpy as np
import tensorflow as tf

from .support import case, cases, digest, names, noise


def mobile(x, training, fused=True):
    slim = tf.contrib.slim
    norm = {"is_training": training, "scale": True, "fused": fused, "decay": 0.5}
    layers = [slim.conv2d, slim.separable_conv2d, slim.fully_connected]
    with slim.arg_scope(layers, normalizer_fn=slim.batch_norm, normalizer_params=norm):
        x = slim.conv2d(x, 4, 3, activation_fn=tf.nn.relu6, scope="stem")
        with tf.variable_scope("block"):
            y = slim.separable_conv2d(x, None, 3, 2, scope="depthwise")
            y = slim.conv2d(y, 4, 1, activation_fn=None if fused else tf.identity, scope="project")
            x += y
        x = slim.fully_connected(slim.flatten(x), 5, scope="hidden")
    return slim.fully_connected(x, 3, None, scope="logits")


def residual(x, training):
    with tf.variable_scope("block"):
        y = tf.layers.conv2d(x, 3, 3, padding="same", name="first")
        x = tf.nn.relu(y + x)
    y = tf.layers.separable_conv2d(x, 3, 3, padding="same", activation=tf.nn.relu, name="second")
    return tf.layers.dense(tf.layers.flatten((x + y) * 0.5), 3, name="logits")


def delayed():
    tf.contrib.quantize.experimental_create_training_graph(
        weight_bits=4, activation_bits=6, symmetric=True, quant_delay=2, freeze_bn_delay=3
    )


def training():
    tf.contrib.quantize.create_training_graph()


def evaluation():
    tf.contrib.quantize.create_eval_graph()


def scoped():
    tf.contrib.quantize.experimental_create_training_graph(scope="block")


@cases(
    {
        "mobile": (mobile, training),
        "mobile_eval": (mobile, evaluation),
        "mobile_delayed": (mobile, delayed),
        "mobile_unfused": (lambda x, training: mobile(x, training, False), training),
        "residual": (residual, training),
        "residual_scoped": (residual, scoped),
    }
)
def quantized(entry, folder):
    build, rewrite = entry
    loss = tf.reduce_sum(build(tf.constant(noise(4, 4, 4, 3)), rewrite is not evaluation) ** 2)
    rewrite()
    weights = tf.trainable_variables()
    gradients = tf.gradients(loss, weights)
    ranges = sorted((v for v in tf.global_variables() if "quant" in v.name), key=lambda v: v.name)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for seed, variable in enumerate(weights):
            variable.load(noise(*variable.shape.as_list(), seed=seed))
        losses = [session.run(loss) for _ in range(3)]
        slopes = np.concatenate([g.ravel() for g in session.run(gradients)])
        bounds = session.run([v for v in ranges if v.op.name.endswith(("min", "max"))])
    return [names(ranges), losses, digest(slopes), bounds]


@case
def matched_patterns(folder):
    from tensorflow.contrib.quantize.python import graph_matcher

    x = tf.constant(1.0, name="x")
    tf.add(tf.nn.relu(x, "r"), x, "a"), tf.add(x, tf.tanh(x, "t"), "b"), tf.add(x, x, "c")
    relu, tanh = graph_matcher.OpTypePattern("Relu"), graph_matcher.OpTypePattern("Tanh", "tanh")
    inputs = [graph_matcher.OneofPattern([relu, tanh]), "*"]
    add = graph_matcher.OpTypePattern("Add|AddV2", inputs=inputs, ordered_inputs=False)
    matches = graph_matcher.GraphMatcher(add).match_graph(tf.get_default_graph())
    return [
        [
            getattr(found, "name", None)
            for found in (m.get_op(add), m.get_op(relu), m.get_tensor("tanh"))
        ]
        for m in matches
    ]
