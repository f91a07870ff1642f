from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from npu_bridge.inference import ModelParallelRunner
from tests.acl.calls import INVALID_PARAM, Loaded, ok, refused

mdl = acl.mdl
TO_RGB = [256, 0, 359, 256, -88, -183, 256, 454, 0]
TO_YUV = [77, 150, 29, -43, -85, 128, 128, -107, -21]


def csc(matrix):
    cells = (f"matrix_r{i // 3}c{i % 3} : {value}" for i, value in enumerate(matrix))
    return f"csc_switch : true {' '.join(cells)} input_bias_0: 0 output_bias_0: 0"


@pytest.fixture
def convert(atc):
    def convert(fields, shape, flags="", refusal=None, mode="static"):
        text = f"\ufeff# AIPP\r\naipp_op {{\r\n  aipp_mode : {mode}\r\n {fields} \r\n}}"
        Path("a.cfg").write_text(text, newline="")
        flags += f" --insert_op_conf=a.cfg --input_shape=x:{','.join(map(str, shape))}"
        atc(flags, lambda: tf.identity(tf.placeholder(tf.float32, None, "x")), refusal)

    return convert


def through(raw):
    model = Loaded(mdl.load_from_file("m.om"))
    assert model.sources[0][1] == raw.size
    model.feed(raw)
    ok(mdl.execute(*model.run))
    return model.result()


def reference(raw, height, width):
    """NV12 to RGB, pixel by pixel."""
    image = np.zeros((height, width, 3))
    for row, column in np.ndindex(height, width):
        pair = height * width + row // 2 * width + column // 2 * 2
        y, u, v = int(raw[row * width + column]), int(raw[pair]) - 128, int(raw[pair + 1]) - 128
        for channel in range(3):
            a, b, c = TO_RGB[3 * channel : 3 * channel + 3]
            image[row, column, channel] = min(max((a * y + b * u + c * v) // 256, 0), 255)
    return image


def test_yuv_is_cropped_converted_normalized_and_padded(convert, device):
    fields = f"""input_format: YUV420SP_U8 src_image_size_w: 8 src_image_size_h: 6 {csc(TO_RGB)}
        crop: true load_start_pos_w: 2 load_start_pos_h: 2 crop_size_w: 4 crop_size_h: 3
        mean_chn_0: 100 min_chn_1: 0.5 var_reci_chn_2: 0.25
        padding: true left_padding_size: 1 bottom_padding_size: 2"""
    convert(fields, [2, 3, 5, 5], "--input_format=NCHW")
    raw = np.random.default_rng(0).integers(0, 256, (2, 72), np.uint8)
    images = np.stack([reference(each, 6, 8)[2:5, 2:6] for each in raw])
    expected = np.pad((images - [100, 0.5, 0]) * [1, 1, 0.25], [(0, 0), (0, 2), (1, 0), (0, 0)])
    np.testing.assert_array_equal(through(raw), expected.transpose(0, 3, 1, 2))
    with ModelParallelRunner() as runner:
        runner.init("m.om")
        (served,) = runner.predict([raw.reshape(runner.get_inputs()[0].shape)])
    np.testing.assert_array_equal(served, through(raw))
    model = Loaded(mdl.load_from_file("m.om"))
    info = ok(mdl.get_first_aipp_info(model.id, 0))
    assert (info["cropSizeH"], info["matrixR1C2"], info["meanChn0"]) == (3, -183, 100)
    assert ok(mdl.get_input_dims(model.desc, 0))["dims"] == [2, 6, 8, 3]
    assert ok(mdl.get_input_dims_v2(model.desc, 0))["dims"] == [2, 9, 8, 1]


@pytest.mark.parametrize(
    ("fields", "raw", "expected"),
    [
        ("input_format: RGB888_U8", [1, 2, 3], [1, 2, 3]),
        ("input_format: RGB888_U8 rbuv_swap_switch: true", [1, 2, 3], [3, 2, 1]),
        (f"input_format: RGB888_U8 {csc(TO_YUV)}", [255, 0, 0], [76, 85, 255]),
        (f"input_format: RGB888_U8 {csc(TO_YUV)}", [255, 0, 0], [76]),
        ("input_format: XRGB8888_U8 ax_swap_switch: true", [9, 1, 2, 3], [1, 2, 3]),
        ("input_format: XRGB8888_U8", [1, 2, 3, 9], [1, 2, 3]),
        ("input_format: YUV400_U8 mean_chn_0: 5", [7], [2]),
    ],
)
def test_each_format(convert, device, fields, raw, expected):
    convert(fields, [1, 1, 1, len(expected)])
    assert through(np.uint8(raw)).ravel().tolist() == expected


def test_image_gears_give_the_sources_size(convert, device):
    convert(
        "input_format: YUV420SP_U8 rbuv_swap_switch: true",
        [1, -1, -1, 3],
        "--dynamic_image_size=2,2;4,4",
    )
    model = Loaded(mdl.load_from_file("m.om"))
    assert model.sources[0][1] == 24
    model.feed(np.uint8([1, 2, 3, 4, 5, 6]))
    ok(mdl.set_dynamic_hw_size(model.id, model.inputs, 1, 2, 2))
    ok(mdl.execute(*model.run))
    assert model.result().reshape(4, 3).tolist() == [[y, 6, 5] for y in (1, 2, 3, 4)]


def test_dynamic_aipp_is_set_for_each_run_and_image(convert, device):
    convert("max_src_image_size: 48", [2, 2, 2, 3], mode="dynamic")
    model, settings = Loaded(mdl.load_from_file("m.om")), mdl.create_aipp(2)
    index = ok(mdl.get_input_index_by_name(model.desc, "ascend_dynamic_aipp_data"))
    assert ok(mdl.get_aipp_type(model.id, 0)) == [2, index]
    refused(mdl.execute(*model.run), INVALID_PARAM, "set_input_aipp")
    raw = np.random.default_rng(0).integers(0, 256, (2, 24), np.uint8)
    model.feed(raw)
    ok(mdl.set_aipp_input_format(settings, 1))
    ok(mdl.set_aipp_src_image_size(settings, 4, 4))
    ok(mdl.set_aipp_csc_params(settings, 1, *TO_RGB, 0, 0, 0, 0, 128, 128))
    for image in range(2):
        ok(mdl.set_aipp_crop_params(settings, 1, 2 * image, 0, 2, 2, image))
    ok(mdl.set_aipp_dtc_pixel_mean(settings, 1, 2, 3, 0, 1))
    ok(mdl.set_input_aipp(model.id, model.inputs, index, settings))
    ok(mdl.execute(*model.run))
    expected = [reference(raw[0], 4, 4)[:2, :2], reference(raw[1], 4, 4)[:2, 2:] - [1, 2, 3]]
    np.testing.assert_array_equal(model.result(), expected)

    ok(mdl.set_aipp_src_image_size(settings, 8, 8))
    ok(mdl.set_aipp_by_input_index(model.id, model.inputs, 0, settings))
    refused(mdl.execute(*model.run), INVALID_PARAM, "needs 192 bytes, and max_src_image_size is 48")


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ("", "input_format must be one of"),
        ("input_format: BGR", "no value named BGR"),
        ("input_fromat: RGB888_U8", "4:2"),
        ("input_format: RGB888_U8 } aipp_op {", "aipp_mode must be"),
        ("input_format: RGB888_U8 related_input_rank: 1", "below the number of inputs"),
        ("input_format: RGB888_U8 src_image_size_w: 8", "what the model takes"),
        ("input_format: RGB888_U8 crop: true load_start_pos_w: 1", "within the image"),
        ("input_format: RGB888_U8 mean_chn_0: 256", "from 0 to 255"),
        ("input_format: RGB888_U8 var_reci_chn_0: nan", "var_reci_chn_*"),
        ("input_format: YUV420SP_U8 crop: true src_image_size_w: 5", "even"),
        ("input_format: YUV400_U8", "number of channels"),
    ],
)
def test_a_bad_file_is_refused(convert, fields, refusal):
    convert(fields, [1, 4, 4, 3], refusal=refusal)


def test_a_field_may_be_repeated_only_with_the_same_value(convert):
    fields = "input_format: RGB888_U8 mean_chn_0: 1 mean_chn_0: "
    convert(f"{fields}2", [1, 2, 2, 3], refusal="gives mean_chn_0 different values")
    convert(f"{fields}1", [1, 2, 2, 3])
