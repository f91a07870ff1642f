"""The calls that the vendor's conversion tool writes into a script."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1 import internals
from npu_bridge.distributed import ranks
from npu_bridge.engine.session_config import npu_config_proto
from npu_bridge.ops import system
from npu_bridge.optimizers.averaging import NPUDistributedOptimizer
from npu_bridge.optimizers.keras_averaging import KerasDistributeOptimizer
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook
from npu_bridge.training.keras.broadcast import NPUBroadcastGlobalVariablesCallback

_recorded: dict[str, int] = {}


def npu_run_config_init(run_config: object = None) -> tf.estimator.RunConfig:
    """Make a stock Estimator's `run_config` ask for the device, in place."""
    config: Any = run_config
    if not isinstance(config, tf.estimator.RunConfig):
        config = tf.estimator.RunConfig()
    internals.set_session_config(config, npu_config_proto(config.session_config))
    return config


def npu_session_config_init(session_config: object = None) -> tf.ConfigProto:
    return npu_config_proto(session_config)


def set_keras_session_npu_config(config: object = None) -> tf.Session:
    """Open a session on the device, and make it the one that Keras uses."""
    session = tf.Session(config=npu_config_proto(config))
    tf.keras.backend.set_session(session)
    return session


def npu_clear_session(config: object = None) -> tf.Session:
    """Clear Keras's session, and open a new one on the device."""
    tf.keras.backend.clear_session()
    return set_keras_session_npu_config(config)


def close_session(sess: tf.Session) -> None:
    sess.close()


def npu_hooks_append(hooks_list: Any = ()) -> list[tf.train.SessionRunHook]:
    """Add a broadcast from rank 0. A list is extended in place."""
    return _appended(hooks_list, NPUBroadcastGlobalVariablesHook(0))


def npu_callbacks_append(callbacks_list: Any = ()) -> list[Any]:
    """Add a broadcast from rank 0. A list is extended in place."""
    return _appended(callbacks_list, NPUBroadcastGlobalVariablesCallback(0))


def _appended(items: Any, last: object) -> list[Any]:
    if not isinstance(items, list):
        items = [] if items is None else list(items) if hasattr(items, "__iter__") else [items]
    items.append(last)
    return items


def npu_tf_optimizer(opt: tf.train.Optimizer) -> NPUDistributedOptimizer:
    return NPUDistributedOptimizer(opt)


def npu_keras_optimizer(opt: Any) -> KerasDistributeOptimizer:
    return KerasDistributeOptimizer(opt)


def init_resource(config: object = None) -> tuple[tf.Session, tf.Operation]:
    """Start the device and record the ranks. Gives the arguments of `shutdown_resource`."""
    start, stop = system.initialize_system(), system.shutdown_system()
    session = tf.Session(config=npu_config_proto(config))
    session.run(start)
    _recorded.update(
        rank_id=ranks.get_rank_id(),
        rank_size=ranks.get_rank_size(),
        local_rank_id=ranks.get_local_rank_id(),
        local_rank_size=ranks.get_local_rank_size(),
    )
    return session, stop


def shutdown_resource(sess: tf.Session, npu_shutdown: tf.Operation) -> None:
    sess.run(npu_shutdown)


def get_npu_rank_id() -> int:
    return _recorded_value("rank_id")


def get_npu_rank_size() -> int:
    return _recorded_value("rank_size")


def get_npu_local_rank_id() -> int:
    return _recorded_value("local_rank_id")


def get_npu_local_rank_size() -> int:
    return _recorded_value("local_rank_size")


def _recorded_value(name: str) -> int:
    if name not in _recorded:
        raise NameError(f"get_npu_{name}() has no value until init_resource() has been called.")
    return _recorded[name]
