import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.graph.nodes import make_node
from npu_bridge.ops import native
from tests.ops.support import needs_native, using

sizes = st.one_of(st.integers(0, 40), st.sampled_from([191, 193, 256, 257, 400]))
batches = st.sampled_from([((), ()), ((3,), (3,)), ((2, 1), (3,)), ((), (2,)), ((0,), (1,))])


def multiply(variant, x, y, adj_x, adj_y):
    original = make_node("xy", "BatchMatMulV2", ["x", "y"], T=tf.float32, adj_x=adj_x, adj_y=adj_y)
    op = native.ops_or_warn().npu_mat_mul
    with using(variant), eager_mode():
        return op(x, y, adj_x, adj_y, original.SerializeToString()).numpy()


@pytest.mark.parametrize("variant", native.variants())
@given(sizes, sizes, sizes, batches, st.booleans(), st.booleans())
@example(400, 600, 70, ((), ()), True, True)
def test_it_equals_float64(variant, m, k, n, batch, adj_x, adj_y):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((*batch[0], m, k), np.float32)
    b = rng.standard_normal((*batch[1], k, n), np.float32)
    x, y = a.swapaxes(-1, -2) if adj_x else a, b.swapaxes(-1, -2) if adj_y else b
    product = multiply(variant, x, y, adj_x, adj_y)
    expected = a.astype(np.float64) @ b
    assert product.shape == expected.shape
    np.testing.assert_allclose(product, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("variant", native.variants())
@pytest.mark.parametrize("adj_x", [False, True])
def test_a_row_has_the_same_bits_in_any_batch(variant, adj_x):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((30, 515), np.float32), rng.standard_normal((515, 1061), np.float32)
    whole = multiply(variant, a, b, False, False)
    for count in range(1, 11):
        rows = a[:count].T if adj_x else a[:count]
        np.testing.assert_array_equal(multiply(variant, rows, b, adj_x, False), whole[:count])


@needs_native
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (([2, 3], [4, 2]), "size-incompatible"),
        (([3], [3, 1]), "ndims must be >= 2"),
        (([2, 1, 1], [3, 1, 1]), "compatible batch dimensions"),
    ],
)
def test_shapes_that_do_not_fit_get_tensorflows_error(shapes, message):
    x, y = (np.ones(shape, np.float32) for shape in shapes)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        multiply(native.variant(), x, y, False, False)
