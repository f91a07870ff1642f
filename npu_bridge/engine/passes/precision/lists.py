"""The lists of mixed precision, by family, and what the device calls each op."""

from __future__ import annotations

import functools

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.facts import family, names

#: Always lowered.
WHITE = facts.CUBE.families
#: Lowered when their inputs are.
GREY = names("""
    Abs Add AddN AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad BiasAdd BiasAddGrad Concat Elu EluGrad
    FusedBatchNorm FusedBatchNormGrad LeakyRelu LeakyReluGrad Max MaxPool MaxPool3D MaxPool3DGrad
    MaxPoolGrad Maximum Min Minimum Mul Neg Pack Relu Relu6 Relu6Grad ReluGrad Select Selu SeluGrad
    Sigmoid SigmoidGrad Softplus SoftplusGrad Sub Tanh TanhGrad
""")
#: Stay float32. So does an op that is on no list.
BLACK = names("""
    Cumsum Div DivNoNan Exp Expm1 L2Loss Log Log1p LogSoftmax Mean Pow Prod RealDiv Reciprocal Rsqrt
    RsqrtGrad Softmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits Sqrt
    SqrtGrad Square SquaredDifference Sum UnsortedSegmentSum
""")

# The device's names that differ by more than a version or a final D.
_DEVICE_NAMES = {
    "Adds": "Add",
    "AvgPool1D": "AvgPool",
    "BatchNorm": "FusedBatchNorm",
    "BatchNormGrad": "FusedBatchNormGrad",
    "BNInfer": "FusedBatchNorm",
    "BNInferGrad": "FusedBatchNormGrad",
    "BNTrainingReduce": "FusedBatchNorm",
    "BNTrainingReduceGrad": "FusedBatchNormGrad",
    "BNTrainingUpdate": "FusedBatchNorm",
    "BNTrainingUpdateGrad": "FusedBatchNormGrad",
    "Conv2DTranspose": "Conv2DBackpropInput",
    "Conv3DTranspose": "Conv3DBackpropInput",
    "Deconvolution": "Conv2DBackpropInput",
    "DepthwiseConv2D": "DepthwiseConv2dNative",
    "DepthwiseConv2DBackpropFilter": "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2DBackpropInput": "DepthwiseConv2dNativeBackpropInput",
    "DynamicRNN": "BlockLSTM",
    "DynamicRNNGrad": "BlockLSTMGrad",
    "FullyConnection": "MatMul",
    "Muls": "Mul",
    "ReduceAll": "All",
    "ReduceAny": "Any",
    "ReduceMax": "Max",
    "ReduceMean": "Mean",
    "ReduceMin": "Min",
    "ReduceProd": "Prod",
    "ReduceSum": "Sum",
}
_PREFERRED_DEVICE_NAMES = {
    "MatMul": "MatMulV2",
    "Softmax": "SoftmaxV2",
    "LogSoftmax": "LogSoftmaxV2",
    "Concat": "ConcatV2D",
    "FusedBatchNorm": "BatchNorm",
    "FusedBatchNormGrad": "BatchNormGrad",
    **{name: f"Reduce{name}D" for name in ("Max", "Mean", "Min", "Prod", "Sum")},
    **{ours: name for name, ours in _DEVICE_NAMES.items() if name.startswith("Depthwise")},
}


def device_name(op_family: str) -> str:
    """The name to write in a file that a card will read."""
    return _PREFERRED_DEVICE_NAMES.get(op_family, op_family)


def find_family(name: str) -> str | None:
    """The family that TensorFlow's or the device's `name` means, in any letter case."""
    known = known_names()
    word = name.strip().lower()
    candidates = (family(word), family(word.removesuffix("d")))
    return next((known[candidate][1] for candidate in candidates if candidate in known), None)


@functools.cache
def known_names() -> dict[str, tuple[str, str]]:
    """By a name in lower case: its usual spelling, and its family."""
    ours = {family(name): family(name) for name in dir(tf.raw_ops) if name[0].isupper()}
    return {name.lower(): (name, found) for name, found in (ours | _DEVICE_NAMES).items()}
