"""The cases of the plain ops that ONNX's node tests lack, against ONNX Runtime."""

import copy

import numpy as np
import onnx.parser
import pytest
import tensorflow.compat.v1 as tf
from onnx import TensorProto, helper

from npu_bridge.models.model import ModelError
from npu_bridge.models.onnx import importer, source
from tests.models.onnx import oracle
from tests.models.onnx.layer_cases import check, floats, ints, one_node, pick

seeds = pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 12))]
)
MOST, LEAST = 2**63 - 1, -(2**63)
ODD = np.float32([np.nan, np.inf, -np.inf, 0, -0.5, 0.5, 1.5, -2.5, 100, -100] * 4)


def agrees(op_type, *inputs, fed=None, expected=None, has_fixed_result=True, **how):
    """Check a node with its first input fed, with the first `fed` or all fed, and with none."""
    inputs = [np.array(x, np.int64) if isinstance(x, int | list) else x for x in inputs]
    expected = expected or oracle.on_onnx_runtime(*one_node(op_type, inputs, **how))
    check(op_type, inputs, expected=expected, has_fixed_result=has_fixed_result, **how)
    for count in {0, fed or len(inputs)} - {1}:
        results = oracle.imported(*one_node(op_type, inputs, count, **how))
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, wanted, 2e-5, 2e-5, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_division_truncates_and_mod_has_both_signs(dtype):
    x, y = np.array([[7, -7, 7, -7, 0, -1], [2, 2, -2, -2, 3, 5]], dtype)
    agrees("Div", x, y)
    agrees("Mod", x, y)
    agrees("Mod", x, y, fmod=1)


def test_large_integers_keep_every_digit():
    x = np.array([2**62 + 1, -(2**62) - 3])
    agrees_exactly = {"Div": [x, [3]], "Pow": [[3, -3], [39]], "Max": [x, x - 1]}
    wanted = {"Div": [(2**62 + 1) // 3, -((2**62 + 3) // 3)], "Pow": [3**39, -(3**39)], "Max": x}
    for op_type, inputs in agrees_exactly.items():
        for fed in (0, 2):
            (result,) = oracle.imported(*one_node(op_type, inputs, fed))
            np.testing.assert_array_equal(result, wanted[op_type])


def test_pow_with_mixed_types_and_negative_powers():
    agrees("Pow", [2, -1, -1, 1, 3], [-1, -3, -2, -5, 0])
    agrees("Pow", np.int32([2, 9, 10]), np.float32([3, 0.5, -1]))
    agrees("Pow", np.float32([-2, 0.5]), [3, -2])
    agrees("Pow", np.float16([-1, 4]), np.float32([2049, 0.5]))


@pytest.mark.parametrize(
    "op_type",
    ["Relu", "LeakyRelu", "Elu", "Selu", "Tanh", "Softplus", "HardSigmoid", "Round", "Sign", "Erf"],
)
def test_nan_and_infinity(op_type):
    agrees(op_type, ODD)


def test_nan_passes_through_bounds_and_is_true():
    agrees("Clip", ODD, np.float32(0), np.float32(6))
    agrees("Clip", ODD, min=0.0, max=6.0, opset=9)
    agrees("Max", ODD, ODD[::-1])
    agrees("Min", ODD, ODD[::-1])
    agrees("Cast", ODD, to=TensorProto.BOOL)
    agrees("NonZero", ODD, has_fixed_result=False)


def test_clip_with_crossed_or_missing_bounds():
    x = np.float32([-3, 0, 3])
    agrees("Clip", x, np.float32(2), np.float32(1))
    agrees("Clip", x, None, np.float32(1))
    agrees("Clip", x, min=2.0, opset=9)


@seeds
def test_slice(seed):
    rng = np.random.default_rng(seed)
    x = floats(rng, *ints(rng, 1, 5, 3))
    for _ in range(4):
        axes = (rng.permutation(3)[: ints(rng, 1, 3)] - pick(rng, 0, 3)).tolist()
        steps = [pick(rng, 1, 2, -1, -2) for _ in axes]
        starts = [pick(rng, *ints(rng, -7, 7, 4), MOST, LEAST) for _ in axes]
        ends = [pick(rng, *ints(rng, -7, 7, 2), MOST if step > 0 else LEAST) for step in steps]
        agrees("Slice", x, starts, ends, axes, steps, fed=3)


def test_slice_backwards_from_before_the_first_element():
    agrees("Slice", np.arange(4), [-9], [LEAST], [0], [-1], fed=3)
    agrees("Slice", np.arange(4), [1], [MOST], [0], [MOST], fed=3, expected=[np.array([1])])


@seeds
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pad(mode, seed):
    rng = np.random.default_rng(seed)
    x = floats(rng, *ints(rng, 4, 5, 1 + seed % 4))
    pads = ints(rng, -1, 2, 2 * x.ndim)
    agrees("Pad", x, pads, np.float32(7), mode=mode)
    agrees("Pad", x, pads=pads, value=7.0, mode=mode, opset=9)


@seeds
def test_reductions(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-5, 6, (2, 3, 4)).astype(pick(rng, "float32", "int32", "int64"))
    axes = (rng.permutation(3)[: seed % 4] - pick(rng, 0, 3)).tolist()
    for name in ("Sum", "Mean", "Max", "L1", "L2", "SumSquare"):
        how = {"keepdims": ints(rng, 0, 1), "noop_with_empty_axes": ints(rng, 0, 1)}
        agrees(f"Reduce{name}", x, axes, **how)


def test_float16_is_summed_in_float32():
    agrees("ReduceMean", np.full(5000, 100, np.float16), expected=[np.float16([100])])


@seeds
def test_ties_go_to_the_lower_index(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-2, 2, (3, 40, 4)).astype(pick(rng, "float32", "int64"))
    axis = ints(rng, -3, 2)
    agrees("TopK", x, [3], outputs=2, axis=axis, largest=seed % 2)
    agrees(pick(rng, "ArgMax", "ArgMin"), x, axis=axis, select_last_index=seed % 2)


@seeds
def test_negative_indices(seed):
    rng = np.random.default_rng(seed)
    x, axis = floats(rng, 3, 4, 5), ints(rng, -3, 2)
    agrees("Gather", x, rng.integers(-3, 3, [2] * (seed % 3), "int32"), axis=axis)
    indices = rng.integers(-3, 3, (2, 3, 2))
    agrees("GatherElements", x, indices, axis=axis)
    agrees("GatherND", x, indices)
    agrees("GatherND", x, rng.integers(-4, 4, (3, 2, 1)), batch_dims=1)
    reduction = ["add", "mul", "max", "min"][seed % 4]
    agrees("ScatterElements", x, indices, floats(rng, 2, 3, 2), axis=axis, reduction=reduction)
    agrees("ScatterND", x, indices, floats(rng, 2, 3, 5), reduction=reduction)
    agrees("ScatterND", x, [-1, 2], floats(rng, 5))
    agrees("OneHot", indices * 2, 4, np.float32([2, 5]), axis=axis)


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize("op_type", ["Gather", "GatherElements", "GatherND", "ScatterElements"])
def test_an_index_out_of_range_is_an_error(op_type, index):
    inputs = [np.float32([1, 2, 3]), [index], np.float32([0])][: 2 + op_type.startswith("S")]
    with pytest.raises(tf.errors.InvalidArgumentError):
        oracle.imported(*one_node(op_type, inputs, fed=2))
    if op_type != "GatherND":
        with pytest.raises(ModelError, match=f"index must be from -3 to 2.*{index}"):
            oracle.imported(*one_node(op_type, inputs))


def test_shapes():
    x = np.arange(24).reshape(1, 2, 1, 12)
    agrees("Reshape", x, [0, 0, -1, 3])
    agrees("Reshape", x[:, :0], [0, 3], allowzero=1)
    agrees("Flatten", x[:, :0], axis=-2)
    agrees("Squeeze", x, axes=[2], opset=11)
    agrees("Squeeze", x, axes=[-2, 0], opset=11)
    agrees("Unsqueeze", x, axes=[-1, 0, 3], opset=11)
    agrees("Expand", x, [3, 1, 1, 2, 1])
    agrees("Expand", x.reshape(2, 1, 3, 1, 4, 1), [2, 1, 2, 1, 2, 1, 2])
    agrees("Tile", x.astype("uint16"), [2, 1, 0, 1], expected=[np.zeros((2, 2, 0, 12), "uint16")])
    agrees("Split", x, outputs=5, num_outputs=5, axis=-1)
    agrees("Split", x, outputs=2, split=[0, 12], axis=-1, opset=11)
    agrees("Concat", x, x[:, :0], axis=1)


@pytest.mark.parametrize("limits", [(5, 2, 1), (2, 5, -1), (5, -3, -3), (0, 1, 0.3)])
def test_range(limits):
    agrees("Range", *np.float32(limits), has_fixed_result=False)
    agrees("Range", *np.int32(np.multiply(limits, 10)), has_fixed_result=False)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_both_meanings_of_the_axis_of_a_softmax(op_type, opset):
    agrees(op_type, floats(np.random.default_rng(0), 2, 3, 4), axis=1, opset=opset)


def test_a_gear_proves_the_shape_behind_arithmetic_on_open_sizes():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        g (float[2, 5, 6] x0) => (float[?, ?] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] second = {1},
         int64[1] rest = {-1}, int64[1] two = {2}, int64[3] ones = {1, 1, 1}>
        {
            shape = Shape(x0)
            length = Gather(shape, one)
            places = Range(zero, length, one)
            picked = Gather<axis = 1>(x0, places)
            lengths = Unsqueeze(length, front)
            half = Div(lengths, two)
            cut = Slice(picked, front, half, second)
            wanted = Concat<axis = 0>(rest, half, rest)
            is_kept = Equal(wanted, rest)
            sizes = Where(is_kept, ones, wanted)
            wide = Expand(cut, sizes)
            flat = Concat<axis = 0>(front, rest)
            y = Reshape(wide, flat)
        }""")
    feeds = {"x0": floats(np.random.default_rng(0), 2, 5, 6)}
    read = source.unpack(copy.deepcopy(model), None, "The model")
    frozen, tensors = importer.import_model(read, {"x0": [None, None, 6]}, ["y"], "The model")
    with tf.Graph().as_default(), tf.Session() as session:
        gear = tf.placeholder(tf.float32, [2, 5, 6])
        (y,) = tf.import_graph_def(frozen, {tensors["x0"]: gear}, [tensors["y"]])
        assert y.shape.as_list() == [2, 12]
        result = session.run(y, {gear: feeds["x0"]})
    np.testing.assert_array_equal(result, oracle.on_onnx_runtime(model, feeds)[0])


def test_integer_division_by_zero_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        oracle.imported(*one_node("Div", [[1], [0]]))


def test_if_with_an_open_condition_runs_only_its_branch():
    def branch(*nodes):
        return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info("z")])

    branches = {
        "then_branch": branch(helper.make_node("Gather", ["w", "i"], ["z"])),
        "else_branch": branch(
            helper.make_node("Neg", ["w"], ["n"]), helper.make_node("Add", ["n", "x"], ["z"])
        ),
    }
    nodes = [helper.make_node("If", ["c"], ["y"], **branches)]
    weights = {"w": np.arange(300, dtype=np.float32)}
    for condition, index in ((True, -2), (False, 999)):
        feeds = {"c": np.array([condition]), "i": np.array([index]), "x": np.float32([1])}
        model = oracle.model_of(nodes, feeds, ["y"], weights)
        (wanted,) = oracle.on_onnx_runtime(model, feeds)
        np.testing.assert_array_equal(oracle.imported(model, feeds)[0], wanted, strict=True)


@pytest.mark.parametrize(
    ("op_type", "inputs", "how", "reason"),
    [
        ("Cast", [ODD], {"to": TensorProto.STRING}, "strings"),
        ("ScatterND", [[True], [[0]], [True]], {"reduction": "add"}, "a reduction of bool"),
        ("Squeeze", [ODD, np.zeros(0, "int64")], {}, "an empty list of axes"),
        ("Slice", [ODD, [0], [1], [0], [1]], {"fed": 5}, "an input 'axes' that is not constant"),
    ],
)
def test_refusals(op_type, inputs, how, reason):
    with pytest.raises(ModelError, match=f"{op_type} with {reason}"):
        oracle.imported(*one_node(op_type, inputs, **how))
