"""What the adapter gives a training script: its Estimator, config, hooks, scopes and helpers.

Importing this turns TensorFlow 1 on, and has sessions that ask for the device run there.
"""

from npu_bridge.compat import tf1

tf1.enable()

from npu_bridge import engine, saves  # noqa: E402
from npu_bridge.optimizers import keras_averaging  # noqa: E402
from npu_bridge.training import advice  # noqa: E402

advice.install()
advice.install_looping_hooks()
engine.install()
saves.install()
keras_averaging.install()
