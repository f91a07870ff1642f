"""``tf.contrib.tpu``. Scripts that came from a TPU keep these classes, with ``use_tpu=False``."""

import tensorflow.compat.v1 as tf

SUBMODULES = {
    "python.ops.tpu_ops": "tensorflow.python.tpu.ops.tpu_ops",
    "python.tpu.*": "tensorflow.python.tpu.*",
    "python.tpu.async_checkpoint": __name__,
}

# It takes the same arguments and writes the same files, but training waits for it.
AsyncCheckpointSaverHook = tf.train.CheckpointSaverHook

InputPipelineConfig = tf.estimator.tpu.InputPipelineConfig
RunConfig = tf.estimator.tpu.RunConfig
TPUConfig = tf.estimator.tpu.TPUConfig
TPUEstimator = tf.estimator.tpu.TPUEstimator
TPUEstimatorSpec = tf.estimator.tpu.TPUEstimatorSpec
bfloat16_scope = tf.tpu.bfloat16_scope
