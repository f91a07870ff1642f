import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.tbe.npu_cube_ops import deformable_conv2d
from tests.ops.graphs import assert_close, assert_matches, each_float, new_session, normal


def reference(x, kernel, offsets):
    """Strides (2, 1), dilations (1, 2), pads (1, 0, 2, 1), 2 groups and 3 deformable groups."""
    offsets = offsets.reshape(*offsets.shape[:3], 3, 3, *kernel.shape[:2])
    y = np.zeros((*offsets.shape[:3], 4))
    for n, row, column, i, j, channel in np.ndindex(*y.shape[:3], *kernel.shape[:2], 6):
        dx, dy, weight = offsets[n, row, column, :, channel // 2, i, j]
        down = np.maximum(0, 1 - abs(np.arange(x.shape[1]) - (2 * row + i - 1 + dy)))
        across = np.maximum(0, 1 - abs(np.arange(x.shape[2]) - (column + 2 * j - 2 + dx)))
        outputs = slice(channel // 3 * 2, channel // 3 * 2 + 2)
        sample = down @ x[n, :, :, channel] @ across
        y[n, row, column, outputs] += weight * sample * kernel[i, j, channel % 3, outputs]
    return y


@each_float
def test_values_and_gradients(dtype):
    operands = [normal(*s, dtype=dtype) for s in ((2, 4, 3, 6), (2, 3, 3, 4), (2, 2, 2, 54))]
    settings = ([1, 2, 1, 1], [1, 0, 2, 1], "NHWC", [1, 1, 2, 1], 2, 3)
    assert_matches(lambda *values: deformable_conv2d(*values, *settings), reference, operands)


def test_zero_offsets_give_a_plain_convolution_in_nchw_with_unknown_sizes():
    x, kernel = normal(2, 5, 4, 3), normal(3, 3, 3, 2)
    with new_session() as session:
        fed = tf.placeholder_with_default(x.transpose(0, 3, 1, 2), [None, 3, None, None])
        y = deformable_conv2d(
            fed, kernel, tf.zeros([2, 18, 5, 4]), None, [1] * 4, "NCHW", modulated=False
        )
        y, plain = session.run([y, tf.nn.conv2d(x, kernel, 1, "SAME")])
    assert_close(y.transpose(0, 2, 3, 1), plain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pads": [1] * 4}, r"offsets.* must have the shape \(1, 4, 4, 27\), got \(1, 2, 2, 27\)"),
        ({"deformable_groups": 2}, "deformable_groups must divide the 3 channels of x, got 2"),
        ({"strides": [2, 1, 1, 1]}, "strides must be four positive numbers, with 1 for N and C"),
    ],
)
def test_it_refuses(options, message):
    operands = normal(1, 4, 4, 3), normal(3, 3, 3, 2), normal(1, 2, 2, 27)
    with tf.Graph().as_default(), pytest.raises(ValueError, match=message):
        deformable_conv2d(*operands, **options)
