"""The one table of what ops do. Ask it with ``node.op in facts.CUBE``.

An op is listed by its *family*, the name without a version: ``Add`` stands for ``AddV2`` too.
TensorFlow's registry supplies what it knows. An op that is in neither has state, writes it, gives
fresh data and may wait, and no rewrite applies to it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any


@functools.cache
def family(op_type: str) -> str:
    return re.sub(r"[Vv][0-9]$", "", op_type)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Ops:
    """The op types whose families are `listed`, and those for which `rule` holds."""

    def __init__(self, listed: str = "", rule: Callable[[str], bool] = lambda op: False) -> None:
        self.families = names(listed)
        self._holds = functools.cache(lambda op: family(op) in self.families or rule(op))

    def __contains__(self, op_type: object) -> bool:
        return self._holds(op_type)

    def __or__(self, other: Ops) -> Ops:
        return Ops(" ".join(self.families | other.families), lambda op: op in self or op in other)

    def __and__(self, other: Ops) -> Ops:
        return Ops(rule=lambda op: op in self and op in other)

    def __sub__(self, other: Ops) -> Ops:
        return Ops(rule=lambda op: op in self and op not in other)


def _registered(test: Callable[[Any], bool], *, unknown: bool = False) -> Ops:
    """The ops whose ``OpDef`` passes `test`."""

    def rule(op_type: str) -> bool:
        # Not at the top: whoever asks only of listed ops, as compare does, needs no TensorFlow.
        from npu_bridge.compat.tf1.internals import registered_op

        return unknown if (found := registered_op(op_type)) is None else test(found)

    return Ops(rule=rule)


def _is_handle(argument: Any) -> bool:
    import tensorflow as tf

    return bool(argument.is_ref or argument.type == tf.resource.as_datatype_enum)


# Arithmetic

CONVOLUTIONS = Ops("""
    Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilter Conv3DBackpropInput
    DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput
""")
#: Matrix multiplies and convolutions.
PRODUCTS = CONVOLUTIONS | Ops("BatchMatMul Einsum MatMul")
#: The work of the device's cube unit.
CUBE = PRODUCTS | Ops("BlockLSTM BlockLSTMGrad LSTMBlockCell")
#: Add or subtract their inputs, element by element.
ADDS = Ops("Add AddN BiasAdd Sub")
#: Sum over a batch or an axis.
ACCUMULATES = Ops("""
    BiasAddGrad Conv2DBackpropFilter Conv3DBackpropFilter DepthwiseConv2dNativeBackpropFilter Mean
    Sum UnsortedSegmentSum
""")
#: Give only values that they were given, but for the sign, or zero. Not so MaxPool, of -inf.
SELECTS = Ops("Abs Concat Max Maximum Min Minimum Neg Pack Relu Relu6 Relu6Grad ReluGrad Select")
#: The least change of an input can change their result by much.
JUMPS = Ops("""
    ApproximateEqual ArgMax ArgMin Cast Ceil CombinedNonMaxSuppression Equal FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel Floor FloorDiv FloorMod Greater
    GreaterEqual InTopK Less LessEqual MaxPoolWithArgmax Mod NonMaxSuppression NotEqual Rint Round
    Sign TopK TruncateDiv TruncateMod Where
""")
READS_NO_VALUES = Ops("""
    IsVariableInitialized OnesLike OptionalHasValue Rank Shape ShapeN Size TensorArraySize
    TensorListElementShape TensorListLength VarIsInitializedOp VariableShape ZerosLike
""")

# Control flow

SWITCHES = Ops("RefSwitch Switch")
MERGES = Ops("Merge RefMerge")
ENTERS = Ops("Enter RefEnter")
EXITS = Ops("Exit RefExit")
BACK_EDGES = Ops("NextIteration RefNextIteration")
CONTROL_FLOW = SWITCHES | MERGES | ENTERS | EXITS | BACK_EDGES | Ops("ControlTrigger LoopCond")
PLAIN_CALLS = Ops("PartitionedCall StatefulPartitionedCall")
#: Choose one of their functions by their first input.
BRANCHING_CALLS = Ops("Case If StatelessCase StatelessIf")
LOOPING_CALLS = Ops("StatelessWhile While")
CALLS = PLAIN_CALLS | BRANCHING_CALLS | LOOPING_CALLS
STACK_PUSHES, STACK_POPS = Ops("StackPush"), Ops("StackPop")
#: Keep tensors for later in the same run, as loops and the gradients of control flow do.
CONTAINERS = (STACK_PUSHES | STACK_POPS) | Ops("""
    EmptyTensorList FakeParam OptionalFromValue OptionalGetValue OptionalNone Stack StackClose
    TensorArray TensorArrayClose TensorArrayConcat TensorArrayGather TensorArrayGrad
    TensorArrayGradWithShape TensorArrayRead TensorArrayScatter TensorArraySplit TensorArrayWrite
    TensorListConcat TensorListFromTensor TensorListGather TensorListGetItem TensorListPopBack
    TensorListPushBack TensorListReserve TensorListResize TensorListScatter
    TensorListScatterIntoExistingList TensorListSetItem TensorListSplit TensorListStack
""")

# Moving values, and memory

#: Give their first input as it is.
PASSES_ON = (CONTROL_FLOW - Ops("ControlTrigger")) | Ops("""
    CheckNumerics EnsureShape GuaranteeConst Identity PlaceholderWithDefault PreventGradient Print
    RefIdentity Snapshot StopGradient
""")
_RESHAPES = Ops("ExpandDims Reshape Squeeze")
#: Compute nothing, and only move values.
MOVES = (PASSES_ON | CONTAINERS | _RESHAPES) | Ops("""
    BatchToSpaceND BroadcastTo DeepCopy DepthToSpace Fill Gather GatherNd IdentityN MirrorPad
    OnesLike Pad ParallelConcat Reverse ReverseSequence Slice SpaceToBatchND SpaceToDepth Split
    SplitV StridedSlice StridedSliceGrad Tile Transpose Unpack ZerosLike
""")
#: The moves that are kernels on a card. A gather is left out: it would round a whole embedding.
REARRANGES = Ops("""
    BatchToSpaceND DepthToSpace Pad Reverse Slice SpaceToBatchND SpaceToDepth Split SplitV
    StridedSlice Tile Transpose Unpack
""")
#: Their result is their first input's own memory.
VIEWS = PASSES_ON | _RESHAPES | Ops("Bitcast OptionalFromValue OptionalGetValue")
#: Views when their result is as large as their input. Gradients of broadcasts are full of these.
VIEWS_IF_WHOLE = Ops("BroadcastTo Slice StridedSlice Sum Tile")
#: May write their result over an input of the same size that nothing else will read.
WORKS_IN_PLACE = Ops("""
    Abs Add AddN BiasAdd Cast Ceil ClipByValue Cos Div DivNoNan Elu EluGrad Erf Erfc Exp Expm1 Floor
    FusedBatchNorm FusedBatchNormGrad LeakyRelu LeakyReluGrad Log Log1p LogSoftmax Maximum Minimum
    Mul MulNoNan Neg Pow RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Round Rsqrt
    RsqrtGrad Select Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Softmax
    SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad SparseSoftmaxCrossEntropyWithLogits Sqrt
    SqrtGrad Square SquaredDifference Sub Tanh TanhGrad
""")

# Input, and the host's other work

PLACEHOLDERS = Ops("Placeholder PlaceholderWithDefault")
DATASETS = _registered(lambda op: family(op.name).endswith("Dataset"))
#: Datasets that spread their work over the threads of the run that reads them.
PARALLEL_DATASETS = Ops("""
    ExperimentalMapAndBatchDataset ExperimentalParallelInterleaveDataset
    ExperimentalParseExampleDataset LegacyParallelInterleaveDataset MapAndBatchDataset
    ParallelBatchDataset ParallelFilterDataset ParallelInterleaveDataset ParallelMapDataset
    ParseExampleDataset
""")
ITERATORS = Ops("Iterator OneShotIterator")
READS_ITERATOR = Ops("IteratorGetNext IteratorGetNextAsOptional IteratorGetNextSync")
_ENQUEUES = Ops("QueueEnqueue QueueEnqueueMany")
_STAGES = Ops("MapStage OrderedMapStage Stage")
_UNSTAGES = Ops("MapUnstage MapUnstageNoKey OrderedMapUnstage OrderedMapUnstageNoKey Unstage")
#: Take the next element of an input pipeline.
READS_INPUT = (READS_ITERATOR | _UNSTAGES) | Ops("""
    MultiDeviceIteratorGetNextFromShard QueueDequeue QueueDequeueMany QueueDequeueUpTo
""")
FILLS_INPUT = _ENQUEUES | _STAGES | Ops("MakeIterator MultiDeviceIteratorInit")
CHECKPOINTS = Ops("MergeV2Checkpoints Restore RestoreSlice Save SaveSlices")
#: Tell of a model, and are no part of it.
REPORTS = Ops("Assert Print") | _registered(lambda op: "Summary" in op.name)
CALLS_PYTHON = Ops("EagerPyFunc PyFunc PyFuncStateless")
FILLS_TABLE = Ops("InitializeTable InitializeTableFromTextFile LookupTableImport")
USES_TABLE = Ops("""
    LookupTableExport LookupTableFind LookupTableImport LookupTableInsert LookupTableRemove
    LookupTableSize
""")

# State

REFERENCE_VARIABLES = Ops("Variable")
VARIABLES = REFERENCE_VARIABLES | Ops("VarHandleOp")
READS_VARIABLE = Ops("ReadVariableOp ResourceGather ResourceGatherNd")
ASSIGNS = Ops("Assign AssignVariableOp")
TAKES_REFERENCE = _registered(lambda op: any(argument.is_ref for argument in op.input_arg))
GIVES_REFERENCE = _registered(lambda op: any(argument.is_ref for argument in op.output_arg))
_TAKES_HANDLE = _registered(lambda op: any(map(_is_handle, op.input_arg)), unknown=True)
_TAKES_VARIABLE = _registered(
    lambda op: any(_is_handle(a) and a.name in ("var", "ref", "resource") for a in op.input_arg[:1])
)
UPDATES_VARIABLE = _TAKES_VARIABLE - (READS_VARIABLE | READS_NO_VALUES)
RANDOM = Ops("""
    NonDeterministicInts RngReadAndSkip RngSkip StatefulRandomBinomial StatefulStandardNormal
    StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt StatefulUniformInt
""") | _registered(lambda op: any(attr.name == "seed2" for attr in op.attr))
#: Two copies of such a node are not the same as one.
STATEFUL = (
    RANDOM | TAKES_REFERENCE | CALLS_PYTHON | _registered(lambda op: op.is_stateful, unknown=True)
)
_ONLY_LOOKS = VARIABLES | READS_VARIABLE | READS_NO_VALUES | PASSES_ON | Ops("DeepCopy Empty")
#: Running them changes something: a variable, a random stream, an input's position, the log.
HAS_EFFECT = (STATEFUL - _ONLY_LOOKS) | Ops("Print")
#: Of those, the ones whose effect outlasts the run.
LEAVES_A_TRACE = HAS_EFFECT - (
    CONTAINERS | Ops("Assert HashTable LookupTableFind LookupTableSize MutableHashTable")
)
#: May change a variable or another resource whose handle they take.
WRITES_STATE = HAS_EFFECT & _TAKES_HANDLE
#: Their inputs are kept beyond the run: in a variable, a table or an input pipeline.
STORES = UPDATES_VARIABLE | FILLS_INPUT | FILLS_TABLE | DATASETS | Ops("LookupTableInsert")
#: Their results come from outside the graph, and not from their inputs or a random stream.
GIVES_DATA = PLACEHOLDERS | (HAS_EFFECT - (RANDOM | MOVES | UPDATES_VARIABLE | CALLS))

# Waiting

#: Hold their thread until another op has run.
BLOCKS = _STAGES | _UNSTAGES | Ops("MapPeek OrderedMapPeek StagePeek")
_RUNS_FUNCTION = _registered(lambda op: any("func" in attr.type for attr in op.attr))
_RETURNS_BY_ITSELF = (
    (VARIABLES | UPDATES_VARIABLE | RANDOM | MOVES | CALLS | REPORTS | CHECKPOINTS | _ENQUEUES)
    | (DATASETS | ITERATORS | READS_ITERATOR | FILLS_TABLE | USES_TABLE)
    | Ops("""
        DummyIterationCounter DummyMemoryCache DummySeedGenerator FIFOQueue HashTable MakeIterator
        MutableHashTable PaddingFIFOQueue QueueSize
    """)
)
#: May depend on what another thread does.
MAY_WAIT = (HAS_EFFECT | _RUNS_FUNCTION) - _RETURNS_BY_ITSELF
