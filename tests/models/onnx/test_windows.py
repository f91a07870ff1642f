"""Convolutions and pooling with random attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.models.onnx.layer_cases import check, floats, ints, pick

MORE = [pytest.param(seed, marks=pytest.mark.long) for seed in range(12, 60)]
seeds = pytest.mark.parametrize("seed", [*range(12), *MORE])


def window(rng, dilated=True, modes=("VALID", "SAME_UPPER", "SAME_LOWER")):
    """Give spatial sizes, and the attributes of a window that fits them."""
    rank = pick(rng, 1, 2, 2, 3)
    kernel = ints(rng, 1, 3, rank)
    strides = pick(rng, ints(rng, 1, 3, rank), ints(rng, 1, 2, 1) * rank)
    attributes = {"kernel_shape": kernel, "strides": strides}
    if rng.random() < 0.3:  # ONNX Runtime has neither dilation nor gaps between windows here.
        strides = np.minimum(strides, kernel).tolist()
        attributes |= {"auto_pad": pick(rng, *modes), "strides": strides}
    else:
        attributes["pads"] = [ints(rng, 0, size - 1) for size in kernel * 2]
        if dilated and rng.random() < 0.5:
            attributes["dilations"] = ints(rng, 1, 3, rank)
    return ints(rng, 7, 10, rank), attributes


@seeds
def test_conv(seed):
    rng = np.random.default_rng(seed)
    sizes, attributes = window(rng)
    groups, taken, given = ints(rng, 1, 3), ints(rng, 1, 2), ints(rng, 1, 2)
    x = floats(rng, 2, groups * taken, *sizes)
    weights = floats(rng, groups * given, taken, *attributes["kernel_shape"])
    bias = pick(rng, None, floats(rng, groups * given))
    check("Conv", [x, weights, bias], fed=pick(rng, 1, 1, 2), group=groups, **attributes)


@seeds
def test_conv_transpose(seed):
    rng = np.random.default_rng(seed)
    sizes, attributes = window(rng)
    groups, taken, given = ints(rng, 1, 3), ints(rng, 1, 2), ints(rng, 1, 2)
    x = floats(rng, 2, groups * taken, *sizes)
    weights = floats(rng, groups * taken, given, *attributes["kernel_shape"])
    bias = pick(rng, None, floats(rng, groups * given))
    if "pads" in attributes:
        attributes["output_padding"] = [ints(rng, 0, s - 1) for s in attributes["strides"]]
        if rng.random() < 0.3:
            del attributes["pads"]
            steps = zip(sizes, attributes["strides"], strict=True)
            attributes["output_shape"] = [(n - 1) * s + ints(rng, -2, 1) for n, s in steps]
    check("ConvTranspose", [x, weights, bias], fed=pick(rng, 1, 1, 2), group=groups, **attributes)


@seeds
def test_max_pool(seed):
    rng = np.random.default_rng(seed)
    sizes, attributes = window(rng)
    x = np.round(floats(rng, 2, 3, *sizes) * 3) - 2  # With ties, and windows below zero.
    attributes |= {"ceil_mode": ints(rng, 0, 1) * ("pads" in attributes)}
    x = x.astype(pick(rng, np.float32, np.float32, np.int8))
    check("MaxPool", [x], outputs=ints(rng, 1, 2), storage_order=ints(rng, 0, 1), **attributes)


@seeds
def test_average_and_lp_pool(seed):
    rng = np.random.default_rng(seed)
    op_type, option = pick(rng, ("LpPool", "p"), *[("AveragePool", "count_include_pad")] * 2)
    sizes, attributes = window(rng, dilated=op_type == "LpPool")
    attributes[option] = ints(rng, 1, 3) if option == "p" else ints(rng, 0, 1)
    attributes["ceil_mode"] = ints(rng, 0, 1) * ("pads" in attributes)
    check(op_type, [floats(rng, 2, 3, *sizes)], **attributes)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("rank", [1, 3])
def test_global_pool(op_type, rank):
    check(op_type, [floats(np.random.default_rng(rank), 2, 3, *[4] * rank)])


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_a_padded_conv_survives_the_fusion_with_its_bias(groups):
    rng = np.random.default_rng(groups)
    inputs = [floats(rng, 1, 8, 9, 9), floats(rng, 8, 8 // groups, 3, 3), floats(rng, 8)]
    check("Conv", inputs, group=groups, pads=[1] * 4)
