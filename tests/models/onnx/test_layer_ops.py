"""Products, normalizations, boxes and quantization, against ONNX Runtime."""

import numpy as np
import pytest

from tests.models.onnx import oracle
from tests.models.onnx.layer_cases import check, floats, ints, one_node, pick

seeds = pytest.mark.parametrize("seed", range(4))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([3], [3]),
        ([3], [2, 3, 4]),
        ([2, 4, 3], [3]),
        ([2, 4, 3], [3, 5]),
        ([2, 1, 4, 3], [5, 3, 2]),
    ],
)
def test_matmul(a, b):
    rng = np.random.default_rng(0)
    check("MatMul", [floats(rng, *a), floats(rng, *b)])


@seeds
def test_gemm(seed):
    rng = np.random.default_rng(seed)
    a, b, flip_a, flip_b = floats(rng, 2, 3), floats(rng, 3, 4), seed % 2, seed // 2
    c = [None, floats(rng, 4), floats(rng, 2, 1), floats(rng, 2, 4)][seed]
    inputs = [a.T if flip_a else a, b.T if flip_b else b, c]
    check("Gemm", inputs, transA=flip_a, transB=flip_b, alpha=pick(rng, 1.0, 0.5), beta=-2.0)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid, bhjd -> bhij", [[2, 3, 4, 5], [2, 3, 6, 5]]),
        ("...ii->...i", [[2, 3, 3]]),
        ("kj,ji", [[2, 3], [3, 4]]),
        ("ij,jk,kl->li", [[2, 3], [3, 4], [4, 5]]),
    ],
)
def test_einsum(equation, shapes):
    rng = np.random.default_rng(0)
    check("Einsum", [floats(rng, *shape) for shape in shapes], equation=equation)


@seeds
def test_batch_normalization(seed):
    rng = np.random.default_rng(seed)
    inputs = [floats(rng, 2, 3, *[4] * seed), *floats(rng, 3, 3), floats(rng, 3) ** 2]
    check("BatchNormalization", inputs, fed=pick(rng, 1, 5), epsilon=0.01, momentum=0.5)


@seeds
def test_normalizations_by_the_data(seed):
    rng = np.random.default_rng(seed)
    x = floats(rng, 2, 6, *ints(rng, 2, 4, 1 + seed % 3)) + 3
    axis = ints(rng, -x.ndim, x.ndim - 1)
    check("InstanceNormalization", [x, *floats(rng, 2, 6)], epsilon=0.01)
    check("LayerNormalization", [x, *floats(rng, 2, *x.shape[axis:])], outputs=3, axis=axis)
    check("LpNormalization", [x * (x > 3)], axis=axis, p=1 + seed % 2)
    check("LRN", [floats(rng, 2, 6, 3, 3)], size=1 + 2 * seed, alpha=0.3, beta=0.6, bias=2.0)


@seeds
def test_group_normalization(seed):
    rng, groups = np.random.default_rng(seed), [1, 2, 3, 6][seed]
    x, (scale, bias) = floats(rng, 2, 6, 3, 4), floats(rng, 2, groups)
    model, feeds = one_node("InstanceNormalization", [x.reshape(2, groups, -1), scale, bias])
    expected = [oracle.on_onnx_runtime(model, feeds)[0].reshape(x.shape)]
    check("GroupNormalization", [x, scale, bias], expected=expected, num_groups=groups)


@seeds
def test_non_max_suppression(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = np.abs(floats(rng, 2, 30, 4)), np.round(floats(rng, 2, 3, 30), 1)
    limits = [np.int64([pick(rng, 4, 2**62)]), np.float32([0.3]), np.float32([0.2])]
    inputs = [boxes, scores, *limits[: [3, 3, 2, 0][seed]]]
    check("NonMaxSuppression", inputs, fed=2, has_fixed_result=False, center_point_box=seed % 2)


@seeds
def test_quantization(seed):
    rng, shape = np.random.default_rng(seed), [(), (3,)][seed % 2]
    scale = np.float32(rng.choice([0.5, 0.3, 0.02], shape))
    zero = rng.integers(0, 9, shape).astype([np.uint8, np.int8][seed // 2])
    x = np.round(floats(rng, 2, 3, 20) * 20) / 4  # With ties.
    check("QuantizeLinear", [x, scale, zero], axis=-2)
    check("DequantizeLinear", [np.abs(x).astype(zero.dtype), scale, zero], axis=-2)
