"""``tf.contrib.tensorboard``, which moved into TensorBoard."""

SUBMODULES = {
    "plugins.projector": "tensorboard.plugins.projector",
    "plugins.projector.projector_config_pb2": "tensorboard.plugins.projector.projector_config_pb2",
}
