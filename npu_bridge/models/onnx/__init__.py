"""Imports ONNX models into TensorFlow graphs. Its modules need the extra ``onnx``."""
