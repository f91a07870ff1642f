"""Gives a TensorFlow 1 script the device. TensorFlow 1 must be on already."""

from npu_bridge import engine
from npu_bridge.optimizers import keras_averaging
from npu_bridge.training import advice, checkpoints


def install() -> None:
    """Run sessions that ask for the device there, and patch what trains and saves in them."""
    advice.install()
    advice.install_looping_hooks()
    engine.install()
    checkpoints.install()
    keras_averaging.install()
