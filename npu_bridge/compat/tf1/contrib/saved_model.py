"""``tf.contrib.saved_model``."""

from tensorflow.python.saved_model.loader_impl import parse_saved_model as read_saved_model

__all__ = ["read_saved_model"]

SUBMODULES = {"python.saved_model.reader": __name__}
