"""The vendor's Estimator import paths. Importing them turns TensorFlow 1 behaviour on."""

from npu_bridge import tf1

tf1.enable()
