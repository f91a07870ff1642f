"""Products and normalizations with random attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.models.onnx.layer_cases import check, floats, ints, pick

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
