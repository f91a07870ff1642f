import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.graph.shapes import ShapeError, infer_shapes


def product():
    with tf.Graph().as_default() as graph:
        hidden = tf.tanh(tf.placeholder(tf.float32, None, "x"), "hidden")
        tf.matmul(hidden, tf.ones([3, 5]), name="y")
    return graph.as_graph_def()


@pytest.mark.parametrize("name", ["x:0", "hidden:0"])
def test_shapes_follow_from_an_input_or_an_inner_tensor(name):
    tensors = infer_shapes(product(), {name: tf.TensorSpec([2, 3])})
    assert (tensors[name].shape, tensors["y:0"].shape) == ([2, 3], [2, 5])


def test_shapes_that_conflict_name_the_op():
    with pytest.raises(ShapeError, match="node y"):
        infer_shapes(product(), {"x:0": tf.TensorSpec([2, 4])})
