"""``tf.contrib.tpu``. Scripts that came from a TPU keep these classes, with ``use_tpu=False``."""

import tensorflow.compat.v1 as tf

_CORE = "tensorflow.python.tpu"
_ESTIMATOR = "tensorflow_estimator.python.estimator.tpu"
_CORE_FILES = (
    "bfloat16",
    "datasets",
    "tpu",
    "tpu_feed",
    "tpu_function",
    "tpu_optimizer",
    "training_loop",
)
_ESTIMATOR_FILES = ("tpu_config", "tpu_context", "tpu_estimator")

SUBMODULES = {
    "python.ops.tpu_ops": f"{_CORE}.ops.tpu_ops",
    "python.tpu.async_checkpoint": __name__,
    **{f"python.tpu.{name}": f"{_CORE}.{name}" for name in _CORE_FILES},
    **{f"python.tpu.{name}": f"{_ESTIMATOR}.{name}" for name in _ESTIMATOR_FILES},
}

# It takes the same arguments and writes the same files, but training waits for it.
AsyncCheckpointSaverHook = tf.train.CheckpointSaverHook

InputPipelineConfig = tf.estimator.tpu.InputPipelineConfig
RunConfig = tf.estimator.tpu.RunConfig
TPUConfig = tf.estimator.tpu.TPUConfig
TPUEstimator = tf.estimator.tpu.TPUEstimator
TPUEstimatorSpec = tf.estimator.tpu.TPUEstimatorSpec

CrossShardOptimizer = tf.tpu.CrossShardOptimizer
batch_parallel = tf.tpu.batch_parallel
bfloat16_scope = tf.tpu.bfloat16_scope
core = tf.tpu.core
cross_replica_sum = tf.tpu.cross_replica_sum
initialize_system = tf.tpu.initialize_system
outside_compilation = tf.tpu.outside_compilation
replicate = tf.tpu.replicate
rewrite = tf.tpu.rewrite
shard = tf.tpu.shard
shutdown_system = tf.tpu.shutdown_system
