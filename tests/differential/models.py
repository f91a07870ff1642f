"""The inputs and the variables of a drawn program, and the updates of those."""

import numpy as np
import tensorflow as tf

from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.differential.expressions import COLUMNS, ROWS, SHAPE

_OPTIMIZERS = (
    lambda: tf.train.GradientDescentOptimizer(0.05),
    lambda: tf.train.MomentumOptimizer(0.05, 0.9),
    lambda: tf.train.AdamOptimizer(0.05, epsilon=1e-3),
    lambda: tf.train.AdamOptimizer(0.05, epsilon=1e-3),
    lambda: NPUAdamWOptimizer(0.05, 0.1, epsilon=1e-3),
)


def numbers(rng, shape=SHAPE, odd_share=0.0):
    """With some chance, one is too large for float16, or is not finite."""
    array = np.random.default_rng(rng.randrange(2**32)).normal(size=shape).astype(np.float32)
    if rng.random() < odd_share:
        array.flat[rng.randrange(array.size)] = rng.choice([np.nan, np.inf, -np.inf, 1e5, -3e4])
    return array


def row_ids(rng, bad_share=0.0):
    ids = [rng.randrange(ROWS) for _ in range(ROWS)]
    if rng.random() < bad_share:
        ids[0] = rng.choice([99, -1])
    return np.int32(ids)


class Model:
    def __init__(self, rng, ids, flags, resource_share=0.5):
        def variables(shape, *trainable):
            resources = [rng.random() < resource_share for _ in trainable]
            return [
                tf.Variable(numbers(rng, shape), trains, use_resource=is_resource)
                for trains, is_resource in zip(trainable, resources, strict=True)
            ]

        self.ids, self.flags = ids, flags
        self.kernels = variables((COLUMNS, COLUMNS), True, True)
        self.biases = variables((COLUMNS,), True, False)
        self.memories = variables(SHAPE, True, False)


def training_step(rng, loss, after, global_step=None):
    """It changes nothing until the gradients and the tensors `after` are there."""
    optimizer, clips = rng.choice(_OPTIMIZERS)(), rng.random() < 0.3
    weights = tf.trainable_variables()
    pairs = [(g, w) for g, w in optimizer.compute_gradients(loss, weights) if g is not None]
    if clips:
        norm = tf.global_norm([g for g, _ in pairs])
        dense = [(tf.convert_to_tensor(g), w) for g, w in pairs]
        pairs = [(tf.cond(norm > 1, lambda g=g: g / norm, lambda g=g: g), w) for g, w in dense]
    parts = [part for g, _ in pairs for part in tf.nest.flatten(g, expand_composites=True)]
    with tf.control_dependencies([loss, *after, *(part for part in parts if part is not None)]):
        return optimizer.apply_gradients(pairs, global_step)
