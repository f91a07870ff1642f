"""The whole op table, against the type that the engine gives each op."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from npu_bridge import engine
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.card_ops import BLACK, GREY, TABLE, WHITE
from npu_bridge.npu_init import npu_scope, npu_unary_ops
from npu_bridge.ops.float_status import npu_get_float_status_v2
from tests.support import device_session

pytestmark = pytest.mark.usefixtures("graph")

FLOAT = tf.float32.as_datatype_enum
#: What stands for the attributes that have no default.
ATTRS = {"int": 2, "float": 1.0, "bool": False, "list(int)": [1, 1, 1, 1], "string": b"SAME"}
DEFINITIONS = [
    op_def_registry.get(name) for name in dir(tf.raw_ops) if name[0].isupper() and card_ops.of(name)
]


def half(values):
    return np.float32(np.float16(values))


def build(definition, source):
    """The op on float32 of unknown shape, which `source` gives. None if it takes no such thing."""
    attrs, inputs = {}, []
    for attr in definition.attr:
        allowed = list(attr.allowed_values.list.type)
        if attr.type == "type" and (attr.name == "T" or not attr.HasField("default_value")):
            is_data = attr.name in ("T", "Tparams", "SrcT", "DstT", "dtype")
            wanted = FLOAT if is_data else tf.int32.as_datatype_enum
            attrs[attr.name] = tf.AttrValue(
                type=wanted if wanted in (allowed or [wanted]) else allowed[0]
            )
        elif attr.type == "list(int)" and not attr.HasField("default_value"):
            rank = 5 if "3D" in definition.name or "Volume" in definition.name else 4
            attrs[attr.name] = tf.AttrValue(list={"i": [1] * rank})
        elif attr.type == "shape":
            attrs[attr.name] = tf.AttrValue(shape={"dim": [{"size": 2}]})
        elif not attr.HasField("default_value") and attr.type in ATTRS:
            value = b"ab,bc->ac" if attr.name == "equation" else ATTRS[attr.type]
            attrs[attr.name] = tf.AttrValue(**{attr.type[0]: value})
    defaults = {attr.name: attr.default_value for attr in definition.attr} | attrs
    for argument in definition.input_arg:
        dtype = argument.type or defaults[argument.type_attr].type
        for _ in range(2 if argument.number_attr else 1):
            inputs.append(source() if dtype == FLOAT else tf.placeholder(dtype))
    if not any(tensor.dtype == tf.float32 for tensor in inputs):
        return None
    return tf.get_default_graph().create_op(definition.name, inputs, attrs=attrs)


def narrow():
    return tf.reshape(tf.matmul(wide(), [[1.0]]), tf.placeholder(tf.int32))


def wide():
    return tf.placeholder(tf.float32)


def is_lowered(row, mode, source):
    has = row.types or ("float16", "float32")
    if mode == "must_keep_origin_dtype" or "float16" not in has:
        return False
    if "float32" not in has or mode == "force_fp16" or row.colour == WHITE:
        return True
    return mode == "allow_mix_precision" and row.colour == GREY and source is narrow


@pytest.mark.parametrize("source", [narrow, wide])
@pytest.mark.parametrize("mode", ["allow_mix_precision", "allow_fp32_to_fp16", "force_fp16"])
def test_each_op_gets_the_tables_type(mode, source):
    computing = [
        found
        for found in DEFINITIONS
        if not found.deprecation.version and found.name not in facts.MOVES | facts.STATEFUL
    ]
    ops = [op for found in computing if found.name != "Cast" and (op := build(found, source))]
    assert len({facts.family(op.type) for op in ops}) > 160
    with device_session(precision_mode=mode) as session:
        device_graph = engine.device_session(session).device_graph
        device_graph.catch_up()  # Not a run: some of these have no CPU kernel.
    for op in ops:
        row = card_ops.of(op.type)
        running = device_graph.nodes.get(f"{op.name}/_npu_raw") or device_graph.nodes[op.name]
        plan = device_graph.precision.analysis.lowering(op.name)
        assert (plan is not None) == is_lowered(row, mode, source), op.type
        if plan is not None:
            for position in plan.inputs:
                assert source is narrow or "_npu_as_float16" in running.input[position], op.type
            gives_data = device_graph.schema.data_positions(op.node_def, tf.float32)[1]
            rounded = [] if row.gives_float32 else gives_data
            assert list(plan.outputs) == rounded, op.type


def test_each_row_is_of_an_op_and_is_found_by_each_of_its_names():
    others = "FastGelu Gelu GRU InstanceNormalization LayerNormalization LpNormalization ROIAlign"
    assert {facts.family(found.name) for found in DEFINITIONS} | facts.names(others) == set(TABLE)
    names = {name for row in TABLE.values() for name in row.names}
    assert len(names) + len(card_ops.CARD_ONLY) == 613
    for op, row in TABLE.items():
        assert all(op in card_ops.families_named(f" {name.upper()}") for name in (op, *row.names))


X = np.float32([[0.3, 1.7, 2.9, 0.11]])


def run(build, **options):
    x = tf.placeholder_with_default(X, X.shape)
    with device_session(**options) as session:
        return session.run(build(x, tf.matmul(x, tf.eye(4))))


@pytest.mark.parametrize(
    ("function", "colour"),
    [
        *((f, GREY) for f in (tf.square, tf.exp, tf.sqrt, tf.rsqrt, tf.nn.softmax, tf.reduce_sum)),
        (lambda x: x / 3, GREY),
        *((f, BLACK) for f in (tf.log, tf.reduce_mean, tf.nn.log_softmax, tf.nn.l2_loss)),
    ],
)
def test_grey_ops_follow_their_input_and_black_ones_do_not(function, colour):
    exact, of_half = run(lambda x, y: [function(x), function(tf.constant(half(X)))])
    actual = run(lambda x, y: [function(x), function(y)], precision_mode="allow_mix_precision")
    np.testing.assert_array_equal(actual[0], exact)
    np.testing.assert_array_equal(actual[1], half(of_half) if colour == GREY else of_half)


@pytest.mark.parametrize("mode", ["allow_fp32_to_fp16", "force_fp32"])
@pytest.mark.parametrize("pool", [tf.nn.max_pool, tf.nn.avg_pool])
def test_an_op_without_float32_is_lowered_unless_the_host_runs_it(pool, mode):
    def pooled(x, _):
        image = tf.reshape(x, [1, 1, 4, 1])
        results = [pool(image, 1, 1, "SAME")]
        for scope in (npu_scope.keep_dtype_scope, npu_scope.without_npu_compile_scope):
            with scope():
                results.append(pool(image, 1, 1, "SAME"))
        return tf.reshape(results, [3, 4])

    np.testing.assert_array_equal(run(pooled, precision_mode=mode), [*half(X), *half(X), *X])


def test_a_filters_gradient_is_float32():
    def gradient(x, _):
        image, kernel = tf.reshape(x, [1, 1, 4, 1]), tf.ones([1, 1, 1, 1])
        return tf.gradients(tf.nn.conv2d(image, kernel, 1, "SAME"), kernel, image)[0]

    actual = run(gradient, precision_mode="allow_mix_precision").item()
    assert actual == pytest.approx((half(X) ** 2).sum(), rel=1e-6) != half(actual)


def test_the_gradient_of_a_maximum_finds_it_after_rounding():
    actual = run(lambda x, _: tf.gradients(tf.reduce_max(x), x)[0], precision_mode="force_fp16")
    np.testing.assert_array_equal(actual, [[0, 0, 1, 0]])


@pytest.mark.parametrize("mode", ["allow_mix_precision", "force_fp16"])
@pytest.mark.parametrize("gelu", [npu_unary_ops.gelu, npu_unary_ops.fast_gelu])
def test_gelu_is_one_op_and_does_not_overflow_inside(gelu, mode):
    def step(x, y):
        result = gelu(y * 20000)
        with tf.control_dependencies([result]):
            return result, npu_get_float_status_v2()

    result, status = run(step, precision_mode=mode)
    np.testing.assert_array_equal(result, half(half(X) * 20000))
    assert not status.any()
