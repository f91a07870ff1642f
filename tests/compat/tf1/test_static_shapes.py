"""The expected shapes are TensorFlow 1.15.5's."""

import pytest
import tensorflow as tf


@pytest.mark.parametrize("batch", [4, None])
def test_a_transposed_convolution_has_the_shape_it_was_asked_for(batch):
    with tf.Graph().as_default():
        images = tf.placeholder(tf.float32, [None, 2, 2, 5])
        asked = [batch or tf.shape(images)[0], 4, 4, 3]
        output = tf.nn.conv2d_transpose(images, tf.zeros([3, 3, 3, 5]), asked, [1, 2, 2, 1])
    assert output.shape.as_list() == [batch, 4, 4, 3]


def test_a_size_may_be_a_whole_float(graph):
    assert tf.placeholder(tf.float32, [None, 8 / 2]).shape.as_list() == [None, 4]
    assert tf.get_variable("v", [6 / 2]).shape.as_list() == [3]
    with pytest.raises(TypeError):
        tf.TensorShape([2.5])
