import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge import engine
from npu_bridge.check.rules import declared_shapes
from npu_bridge.estimator.npu import util
from npu_bridge.options import Options
from tests.support import device_session


def ranges(text):
    return Options(dynamic_input=True, dynamic_inputs_shape_range=text)


def gears(node_type):
    return Options(input_shape="a:-1,3;b:0:-1", dynamic_dims="1,2;8,9", dynamic_node_type=node_type)


@given(*[st.integers(0, 9)] * 3)
def test_a_range_includes_its_ends(low, high, size):
    found = declared_shapes.outside_declared(ranges(f"data:[{low}~{high}]"), [("x:0", [size])])
    assert (not found) == (low <= size <= high)


def test_ranges_go_by_kind_and_position():
    options = ranges("getnext:[16, 1~-1] ; data:[1,20~800,-1],[]")
    fed, read = [("x:0", (1, 20, 0)), ("rate:0", ())], [("next:0", (16, 5000))]
    assert declared_shapes.outside_declared(options, fed, read) == []
    assert declared_shapes.outside_declared(options) == []
    assert declared_shapes.outside_declared(options, [("x:0", (1, 801, 7)), fed[1]], read) == [
        "The placeholder x:0 has the shape [1,801,7], outside the range [1,20~800,-1] that "
        "dynamic_inputs_shape_range gives it."
    ]
    [wrong_rank] = declared_shapes.outside_declared(options, fed, [("next:0", (16,))])
    assert "iterator output next:0" in wrong_rank
    [miscount] = declared_shapes.outside_declared(options, fed[:1])
    assert "It gives 2, and the step has 1: x:0 [1,20,0]" in miscount


def test_all_inputs_must_be_in_one_gear():
    assert (
        declared_shapes.outside_declared(gears(1), [("b:0", [9]), ("rate:0", []), ("a:0", [8, 3])])
        == []
    )
    mixed = [("a:0", [8, 3]), ("b:0", [2])]
    [found] = declared_shapes.outside_declared(gears(1), mixed)
    assert found.startswith("No gear matches a:0 [8,3], b:0 [2]")
    assert (
        declared_shapes.outside_declared(gears(0), mixed, [("next:0", [1, 3]), ("next:1", [2])])
        == []
    )
    [miscount] = declared_shapes.outside_declared(gears(0), [], [("next:0", [1, 3])])
    assert "It gives 2, and the step has 1" in miscount


def test_a_fetch_may_declare_its_own_ranges(graph):
    plain, tagged = tf.constant(1), tf.constant(2)
    util.set_graph_exec_config(tagged, True, dynamic_inputs_shape_range="data:[1~4]")
    options = Options(iterations_per_loop=3)
    assert declared_shapes.options_of_run(options, [plain.op.node_def]) is options
    own = declared_shapes.options_of_run(options, [plain.op.node_def, tagged.op.node_def])
    assert own.iterations_per_loop == 3
    assert len(declared_shapes.outside_declared(own, [("x:0", [5])])) == 1


@pytest.mark.parametrize("mode", ["dynamic_execute", "lazy_recompile"])
def test_one_plan_serves_every_shape_fed(graph, mode):
    x = tf.placeholder(tf.float32, [None, None])
    gram = tf.matmul(x, x, transpose_b=True)
    options = {"dynamic_graph_execute_mode": mode, "dynamic_inputs_shape_range": "data:[1~4,-1]"}
    with device_session(dynamic_input=True, precision_mode="force_fp16", **options) as session:
        for size in range(1, 300):
            result = session.run(gram, {x: np.ones((size % 7, size))})
            np.testing.assert_array_equal(result, np.full((size % 7, size % 7), size))
        assert len(engine.device_session(session)._plans) == 1


def test_shapes_may_change_inside_a_loop(graph):
    dataset = tf.data.Dataset.range(1, 301).map(lambda size: tf.ones([size, 2]))
    iterator = tf.data.make_initializable_iterator(dataset)
    total = tf.Variable(0.0)
    step = total.assign_add(tf.reduce_sum(iterator.get_next()))
    with device_session(dynamic_input=True, iterations_per_loop=10) as session:
        loop = util.set_iteration_per_loop(session, step.op, 10)
        session.run([total.initializer, iterator.initializer])
        session.run(loop)
        plans = len(engine.device_session(session)._plans)
        for _ in range(29):
            session.run(loop)
        assert len(engine.device_session(session)._plans) == plans
        assert session.run(total) == 300 * 301
