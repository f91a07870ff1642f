"""``tensorflow.examples``, of which scripts use the tutorial's MNIST reader."""

SUBMODULES = {"tutorials.mnist.input_data": "npu_bridge.compat.tf1.contrib.learn.mnist"}
