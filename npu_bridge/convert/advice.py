"""Reports the calls that no rule ports, and those that would change the model's results."""

from __future__ import annotations

import re

import libcst as cst
from libcst import matchers

from npu_bridge.convert.calls import SourceCall, SourceFile
from npu_bridge.convert.report import CHANGES_RESULTS

_ONE_DEVICE = "Build the model once, use NPUDistributedOptimizer, and start a rank for each device."
#: Each row has a pattern of canonical names, what is wrong with them, and the remedy.
_ADVICE = (
    (
        r"hvd(\..*)?",
        "is not ported in this form, so the import of Horovod stays. That runs under npu-bridge "
        "run, but not on a card.",
        "Use get_npu_rank_id, npu_distributed_optimizer_wrapper, npu_allreduce or hccl_ops.",
    ),
    (
        r"tf\..*\b((eager_)?py_func|py_function|numpy_function)",
        "calls Python, which a card cannot do in the middle of a step.",
        "None inside an input pipeline. Otherwise use TensorFlow's ops, or set mix_compile_mode.",
    ),
    (
        r"tf\..*\b(enable_eager_execution|enable_v2_behavior)",
        "makes ops run without a session, and so on the host.",
        "Build a graph, and run it in a session.",
    ),
    (
        r"tf\..*\b(CuDNN\w+|Cudnn(LSTM|GRU|RNN\w*)|cudnn_(lstm|gru|rnn_relu|rnn_tanh))",
        "needs cuDNN.",
        "Use the plain LSTM or GRU layer, or the adapter's DynamicRNN.",
    ),
    (
        r"tf\..*(multi_gpu_model|replicate_model_fn|(\b|_)[Nn]ccl.*)"
        r"|tf\..*(Mirrored|AllReduce|TPU|Storage)Strategy(V1)?",
        "spreads a model over GPUs or TPUs.",
        _ONE_DEVICE,
    ),
    (
        r"tf\..*\b(Server|SyncReplicasOptimizer|ParameterServerStrategy)",
        "trains through parameter servers.",
        _ONE_DEVICE,
    ),
    (
        r"tf\..*\b(is_gpu_available|gpu_device_name|list_(local|physical)_devices)",
        "finds no GPU on a card's host.",
        "Make sure that the script takes the branch that you want.",
    ),
    (
        r"tf\..*\b(prefetch|copy)_to_device",
        "copies to a GPU.",
        "Use dataset.prefetch().",
    ),
    (
        r"tf\.keras\.mixed_precision\..*(LossScaleOptimizer|Policy|policy)",
        "is Keras's mixed precision, which never sees an overflow on the device.",
        "Set the option precision_mode, and use NPULossScaleOptimizer.",
    ),
    (
        r"tf\.estimator\.tpu\..*\b(bfloat16_scope|cross_replica_sum|rewrite|replicate|shard)",
        "is for a TPU.",
        "Use the option precision_mode for 16 bits, and hccl_ops for collectives.",
    ),
    (
        r"tf\..*\bload_op_library",
        "loads ops of your own, for which a card has no kernels.",
        "Use TensorFlow's ops, or set mix_compile_mode to run these on the host.",
    ),
)
_BATCHERS = {
    "batch": "batch_size drop_remainder",
    "padded_batch": "batch_size padded_shapes padding_values drop_remainder",
    "map_and_batch": "map_func batch_size num_parallel_batches drop_remainder",
}


def on_references(file: SourceFile) -> None:
    for node, name in file.references.items():
        if file.is_replaced(node) or "()" in name:
            continue
        for pattern, fault, remedy in _ADVICE:
            if re.fullmatch(pattern, name):
                file.report(node, f"{name} {fault}", remedy)
        parent = file.names.parents.get(file.names.parents.get(node, node))
        if isinstance(parent, cst.ClassDef) and re.fullmatch(
            r"tf\.(estimator\..*Estimator|Session)", name
        ):
            helper = "npu_config_proto" if name == "tf.Session" else "npu_run_config_init"
            message = f"A subclass of {name} is left as it is, and takes the device by default."
            file.report(node, message, f"Pass its config through {helper}.")


def on_call(file: SourceFile, original: cst.Call) -> None:
    if not isinstance(original.func, cst.Attribute) or original.func.attr.value not in _BATCHERS:
        return
    method, name = original.func.attr.value, file.names.of(original.func)
    is_a_datasets = ".data." in name if name else True
    drops = SourceCall(original, _BATCHERS[method]).given("drop_remainder") or cst.Name("False")
    if is_a_datasets and original.args and not matchers.matches(drops, matchers.Name("True")):
        file.report(
            original.func.attr,
            f"{method}() may give a short last batch, and a card compiles for one shape. To drop "
            "it would lose examples, and so change an evaluation.",
            "For training, pass drop_remainder=True. For evaluation and prediction, pad the last "
            "batch, or set the option dynamic_input.",
            CHANGES_RESULTS,
        )
