"""Resize, GridSample and RoiAlign with random attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.models.onnx.layer_cases import check, floats, ints, pick

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def target(rng, x):
    """Give the inputs `scales` and `sizes`, of which one is None."""
    if rng.random() < 0.5:
        return None, np.int64([*x.shape[:2], *ints(rng, 1, 20, 2)])
    return np.float32([1, 1, *rng.choice([0.4, 0.5, 0.75, 1.3, 2, 3], 2)]), None


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("kind", [*ROUNDINGS, "linear", "cubic"])
def test_resize(kind, coordinates):
    rng = np.random.default_rng(list(f"{kind} {coordinates}".encode()))
    x = floats(rng, 2, 3, *ints(rng, 5, 12, 2))
    attributes = {"nearest_mode": kind} if kind in ROUNDINGS else {"mode": kind}
    if kind == "cubic":
        attributes |= {"cubic_coeff_a": pick(rng, -0.5, -0.75), "exclude_outside": ints(rng, 0, 1)}
    inputs = [x, None, *target(rng, x)]
    check("Resize", inputs, coordinate_transformation_mode=coordinates, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_a_region(mode):
    x, region = floats(np.random.default_rng(0), 1, 2, 6, 7), np.float32([0.1, -0.2, 0.8, 1.3])
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "axes": [2, 3]}
    inputs = [x, region, None, np.int64([4, 9])]
    check("Resize", inputs, mode=mode, extrapolation_value=7.0, **attributes)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_resize_that_keeps_the_aspect_ratio(policy):
    inputs = [floats(np.random.default_rng(0), 1, 2, 6, 9), None, None, np.int64([4, 13])]
    check("Resize", inputs, mode="linear", axes=[2, 3], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode):
    inputs = [floats(np.random.default_rng(0), 1, 2, 12, 10), None, np.float32([1, 1, 0.25, 0.6])]
    check("Resize", inputs, mode=mode, antialias=1)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op_type", "opset", "scale"), [("Upsample", 9, 1.5), ("Resize", 10, 0.6)])
def test_the_older_forms(op_type, opset, scale, mode):
    inputs = [floats(np.random.default_rng(0), 1, 2, 7, 5), np.float32([1, 1, scale, 3])]
    check(op_type, inputs, opset=opset, mode=mode)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, padding, aligned):
    rng = np.random.default_rng(aligned)
    inputs = [floats(rng, 2, 3, 5, 6), floats(rng, 2, 7, 4, 2) * 1.5]
    check("GridSample", inputs, fed=2, mode=mode, padding_mode=padding, align_corners=aligned)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, mode, ratio):
    rng = np.random.default_rng(ratio)
    corners = rng.uniform(-5, 20, (6, 2))
    regions = np.float32(np.hstack([corners, corners + rng.uniform(0, 18, (6, 2))]))
    regions[0] = 3  # An empty one.
    inputs = [floats(rng, 2, 3, 11, 13), regions, rng.integers(0, 2, 6)]
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check("RoiAlign", inputs, fed=3, opset=opset, mode=mode, sampling_ratio=ratio, **attributes)
