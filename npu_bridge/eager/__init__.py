"""The front end for TensorFlow 2: what ``npu_device`` gives an eager script."""
