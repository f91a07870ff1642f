"""Reports the calls that no rule ports, and those that would change the model's results."""

from __future__ import annotations

import re

import libcst as cst
from libcst import matchers

from npu_bridge.convert.calls import SourceCall, SourceFile
from npu_bridge.convert.report import CHANGES_RESULTS
from npu_bridge.convert.rules import loss_scaling
from npu_bridge.convert.targets import PortTarget

_CHECK_THE_BRANCH = "Make sure that the script takes the branch that you want."
_ONE_DEVICE = (
    "Build the model once, use NPUDistributedOptimizer, and start a rank for each device.",
    "Use npu_device.distribute's broadcast and npu_distributed_keras_optimizer_wrapper, and start "
    "a rank for each device.",
)
#: Each row has a pattern of canonical names, what is wrong with them, and two remedies: for a
#: script with sessions, and for an eager one. A remedy is None where they are no fault.
_ADVICE: tuple[tuple[str, str, str | None, str | None], ...] = (
    (
        r"hvd(\..*)?",
        "is not ported in this form, so the import of Horovod stays. That runs under npu-bridge "
        "run, but not on a card.",
        "Use get_npu_rank_id, npu_distributed_optimizer_wrapper, npu_allreduce or hccl_ops.",
        "Use npu_device.distribute, and the worker_id and workers_num of npu_device.open().",
    ),
    (
        r"tf\..*\b((eager_)?py_func|py_function|numpy_function)",
        "calls Python, which a card cannot do in the middle of a step.",
        "None inside an input pipeline. Otherwise use TensorFlow's ops, or set mix_compile_mode.",
        None,
    ),
    (
        r"tf\..*\b(enable_eager_execution|enable_v2_behavior)",
        "makes ops run without a session, and so on the host.",
        "Build a graph, and run it in a session.",
        None,
    ),
    (
        r"tf\.(Interactive)?Session",
        "runs on the host in an eager script.",
        None,
        "Remove it if it only sets up a GPU. Otherwise use tf.function.",
    ),
    (
        r"tf\.config\.(experimental_)?run_functions_eagerly",
        "can make functions run eagerly, and so on the host.",
        None,
        "Leave it off, except to debug.",
    ),
    (
        r"tf\..*\b(CuDNN\w+|Cudnn(LSTM|GRU|RNN\w*)|cudnn_(lstm|gru|rnn_relu|rnn_tanh))",
        "needs cuDNN.",
        "Use the plain LSTM or GRU layer, or the adapter's DynamicRNN.",
        "Use the plain LSTM or GRU layer.",
    ),
    (
        r"tf\..*(multi_gpu_model|replicate_model_fn|(\b|_)[Nn]ccl.*)"
        r"|tf\..*(Mirrored|AllReduce|TPU|Storage)Strategy(V1)?",
        "spreads a model over GPUs or TPUs.",
        *_ONE_DEVICE,
    ),
    (
        r"tf\..*\b(Server|SyncReplicasOptimizer|ParameterServerStrategy)",
        "trains through parameter servers.",
        *_ONE_DEVICE,
    ),
    (
        r"tf\..*\b(is_gpu_available|gpu_device_name|list_(local|physical)_devices)",
        "finds no GPU on a card's host.",
        _CHECK_THE_BRANCH,
        _CHECK_THE_BRANCH,
    ),
    (
        r"tf\..*\b(prefetch|copy)_to_device",
        "copies to a GPU.",
        "Use dataset.prefetch().",
        "Use dataset.prefetch().",
    ),
    (
        r"tf\.keras\.mixed_precision\..*(LossScaleOptimizer|Policy|policy)",
        "is Keras's mixed precision, which never sees an overflow on the device.",
        "Set the option precision_mode, and use NPULossScaleOptimizer.",
        "Set npu_device.global_options().precision_mode, and use NpuLossScaleOptimizer.",
    ),
    (
        r"tf\.estimator\.tpu\..*\b(bfloat16_scope|cross_replica_sum|rewrite|replicate|shard)",
        "is for a TPU.",
        "Use the option precision_mode for 16 bits, and hccl_ops for collectives.",
        "Use the option precision_mode for 16 bits, and npu_device.distribute for collectives.",
    ),
    (
        r"tf\..*\bload_op_library",
        "loads ops of your own, for which a card has no kernels.",
        "Use TensorFlow's ops, or set mix_compile_mode to run these on the host.",
        "Use TensorFlow's ops. A card runs these on the host, which is slower.",
    ),
)
#: The arguments of Keras's ``compile`` that matter on a card, unless they are `_OFF`.
_KEYWORDS = {
    "run_eagerly": ("run_eagerly trains on the host.", "Leave it off, except to debug."),
    "steps_per_execution": (
        "With steps_per_execution, a card waits for ever unless the loop size is as large.",
        "Export NPU_LOOP_SIZE with the same number, or call npu_device.set_npu_loop_size.",
    ),
}
_OFF = matchers.Name("False") | matchers.Name("None") | matchers.Integer("1")
_BATCHERS = {
    "batch": "batch_size drop_remainder",
    "padded_batch": "batch_size padded_shapes padding_values drop_remainder",
    "map_and_batch": "map_func batch_size num_parallel_batches drop_remainder",
}


def on_references(file: SourceFile) -> None:
    for node, name in file.references.items():
        if file.is_replaced(node) or "()" in name:
            continue
        for pattern, fault, in_graph, in_eager in _ADVICE:
            remedy = in_eager if file.target is PortTarget.EAGER else in_graph
            if remedy and re.fullmatch(pattern, name):
                file.report(node, f"{name} {fault}", remedy)
        if file.target is PortTarget.COMPAT and name in loss_scaling.RULES:
            message = f"{name} is left as it is, and never sees an overflow on the device."
            file.report(node, message, "Use a fixed scale: npu_device.compat has no loss scaling.")
        parent = file.names.parents.get(file.names.parents.get(node, node))
        if isinstance(parent, cst.ClassDef) and re.fullmatch(
            r"tf\.(estimator\..*Estimator|Session)", name
        ):
            helper = "npu_config_proto" if name == "tf.Session" else "npu_run_config_init"
            message = f"A subclass of {name} is left as it is, and takes the device by default."
            file.report(node, message, f"Pass its config through {helper}.")


def on_compat(file: SourceFile, node: cst.CSTNode) -> None:
    file.report(
        node,
        "This TensorFlow 2 script has an Estimator or a session, so it is ported through "
        "npu_device.compat.enable_v1(). That turns eager execution off.",
        "Make sure that nothing outside the Estimator needs eager tensors, as numpy() does.",
        CHANGES_RESULTS,
    )


def on_call(file: SourceFile, original: cst.Call) -> None:
    is_eager = file.target is PortTarget.EAGER
    for argument in original.args if is_eager else ():
        keyword = argument.keyword.value if argument.keyword else ""
        if keyword in _KEYWORDS and not matchers.matches(argument.value, _OFF):
            file.report(argument, *_KEYWORDS[keyword])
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
            + ("batch." if is_eager else "batch, or set the option dynamic_input."),
            CHANGES_RESULTS,
        )
