"""The vendor's names as plain TensorFlow 1.15, to learn whether a script is broken by itself."""

import inspect
import os
import sys
import types
from importlib.machinery import ModuleSpec

_PACKAGES = ("npu_bridge", "hccl", "moxing", "precision_tool")


class _Nothing:
    def __init__(self, *args, **kwargs):
        pass

    def get_loss_scale(self):
        return sys.modules["tensorflow"].constant(1.0)


def _first(value=None, *args, **kwargs):
    return value


def _names():
    import tensorflow as tf
    from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2

    def accepted(function, given):
        return {k: v for k, v in given.items() if k in inspect.signature(function).parameters}

    def run_config(**options):
        return tf.estimator.RunConfig(**accepted(tf.estimator.RunConfig, options))

    def estimator_spec(mode, *args, **options):
        spec = tf.estimator.EstimatorSpec
        return spec(mode, *args, **accepted(spec.__new__, options))

    def config(config_proto=None, **kwargs):
        return config_proto or kwargs.get("session_config") or tf.ConfigProto()

    def session(config=None):
        tf.keras.backend.set_session(tf.Session())
        return tf.keras.backend.get_session()

    def gelu(x):
        return x * tf.sigmoid(1.702 * x)

    wrappers = """NPUDistributedOptimizer NPULossScaleOptimizer NPUOptimizer npu_tf_optimizer
        npu_keras_optimizer KerasDistributeOptimizer npu_distributed_optimizer_wrapper allreduce
        npu_allreduce broadcast close_session shutdown_resource init_resource"""
    settings = """ExponentialUpdateLossScaleManager FixedLossScaleManager ProfilingConfig DumpConfig
        set_split_strategy_by_idx set_split_strategy_by_size"""
    names = dict.fromkeys(wrappers.split(), _first)
    names.update(dict.fromkeys(settings.split(), _Nothing))
    names.update(dict.fromkeys(("get_rank_id", "get_local_rank_id", "get_npu_rank_id"), lambda: 0))
    names.update(dict.fromkeys(("get_rank_size", "get_npu_rank_size"), lambda: 1))
    names.update(
        NPUEstimator=tf.estimator.Estimator,
        NPUEstimatorSpec=estimator_spec,
        NPURunConfig=run_config,
        RewriterConfig=rewriter_config_pb2.RewriterConfig,
        config_pb2=config_pb2,
        dropout=lambda x, keep_prob, *args, **kwargs: tf.nn.dropout(x, keep_prob),
        gelu=gelu,
        initialize_system=tf.no_op,
        npu_callbacks_append=lambda callbacks_list=(): list(callbacks_list or ()),
        npu_config_proto=config,
        npu_hooks_append=lambda hooks_list=(): list(hooks_list or ()),
        npu_run_config_init=lambda run_config=None: run_config,
        npu_session_config_init=config,
        os=os,
        set_iteration_per_loop=lambda sess, train_op, *args, **kwargs: train_op,
        set_keras_session_npu_config=session,
        shutdown_system=tf.no_op,
        tf=tf,
    )
    return names


class _Module(types.ModuleType):
    """Every module has every name. Any other is another such module."""

    def __getattr__(self, name):
        if name == "__all__":
            return [*_names(), "hccl_ops", "npu_ops", "npu_unary_ops", "util"]
        if name.startswith("__"):
            raise AttributeError(name)
        return _names().get(name) or _Module(f"{self.__name__}.{name}")


class Finder:
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in _PACKAGES and not os.path.isdir(name.split(".")[0]):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _Module(spec.name)

    def exec_module(self, module):
        sys.modules[module.__name__] = module
