import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import acl
from npu_bridge.acl.images.pixels import FORMATS
from tests.acl.calls import (
    BAD_ADDRESS,
    INVALID_PARAM,
    STILL_IN_USE,
    download,
    ok,
    paused,
    refused,
    upload,
)

media = acl.media
NV12, NV21, RGB, BGR, RGBA = 1, 2, 12, 13, 16
FORMAT_NOT_MATCH = 100027
ROWS, COLUMNS = np.mgrid[:50, :70]
PIXELS = np.uint8(np.stack([ROWS * 4, COLUMNS * 3, ROWS + COLUMNS], 2))
PHOTO = Image.fromarray(PIXELS)
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def channel(device):
    made = media.dvpp_create_channel_desc()
    ok(media.dvpp_create_channel(made))
    return made


def saved(kind, image=PHOTO, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def on_device(data):
    return upload(ok(media.dvpp_malloc(len(data))), data), len(data)


def picture(format, width, height, content=None, **changes):
    strides = FORMATS[format].strides(width, height, (16, 2))
    data, size = on_device(content or bytes(FORMATS[format].size(*strides)))
    fields = {"format": format, "width": width, "height": height, "data": data, "size": size}
    desc = media.dvpp_create_pic_desc()
    for name, value in (
        fields | dict(zip(("width_stride", "height_stride"), strides, strict=True)) | changes
    ).items():
        ok(getattr(media, f"dvpp_set_pic_desc_{name}")(desc, value))
    return desc


def content(desc):
    data = download(media.dvpp_get_pic_desc_data(desc), media.dvpp_get_pic_desc_size(desc))
    return np.frombuffer(data, np.uint8).reshape(-1, media.dvpp_get_pic_desc_width_stride(desc))


def photo():
    return picture(RGB, 70, 50, np.pad(PIXELS, [(0, 0), (0, 10), (0, 0)]).tobytes())


def decode(channel, kind, data, format, size=128 * 64 * 4):
    target = picture(format, 0, 0, bytes(size))
    ok(getattr(media, f"dvpp_{kind}_decode_async")(channel, *on_device(data), target, 0))
    return target, acl.rt.synchronize_stream(0)


@pytest.mark.parametrize("format", [NV12, NV21])
def test_a_jpeg_is_decoded_with_the_decoders_strides(channel, format):
    data = saved("JPEG", quality=100)
    pointer = acl.util.bytes_to_ptr(data)
    assert ok(media.dvpp_jpeg_get_image_info(pointer, len(data))) == [70, 50, 3]
    size = ok(media.dvpp_jpeg_predict_dec_size(pointer, len(data), format))
    assert size == 128 * 64 * 3 // 2
    target = ok(decode(channel, "jpeg", data, format, size))
    assert (
        media.dvpp_get_pic_desc_width(target),
        media.dvpp_get_pic_desc_height_stride(target),
    ) == (70, 64)
    planes, expected = content(target), np.asarray(PHOTO.convert("YCbCr")).astype(int)
    assert np.abs(planes[:50, :70] - expected[..., 0]).max() <= 2
    chroma = planes[64:89, :70].reshape(25, 35, 2)[..., :: 1 if format == NV12 else -1]
    assert np.abs(chroma - expected[::2, ::2, 1:]).max() <= 4
    refused(decode(channel, "jpeg", data, format, size - 1), INVALID_PARAM, "at least 12288")


@pytest.mark.parametrize(("format", "channels"), [(RGB, 3), (RGBA, 4)])
def test_a_png_is_decoded_exactly(channel, format, channels):
    planes = content(ok(decode(channel, "png", saved("PNG"), format, 128 * 64 * channels)))
    assert np.array_equal(
        planes.reshape(64, 128, channels)[:50, :70], PHOTO.convert("RGBA"[:channels])
    )


@with_fixtures
@given(st.sampled_from(["jpeg", "png"]), st.integers(1, 10**4), st.integers(0, 255))
def test_a_damaged_image_gives_a_status(channel, kind, place, flip):
    data = bytearray(saved(kind))
    place %= len(data) - 30
    data[place] ^= flip
    data = bytes(data if flip else data[: place + 1])
    target, status = decode(channel, kind, data, NV12 if kind == "jpeg" else RGB)
    assert status in (0, INVALID_PARAM, FORMAT_NOT_MATCH) if flip else status == INVALID_PARAM
    assert media.dvpp_get_pic_desc_ret_code(target) == bool(status)


def test_what_a_card_does_not_decode(channel):
    refused(
        decode(channel, "jpeg", saved("JPEG", progressive=True), NV12), FORMAT_NOT_MATCH, "baseline"
    )
    refused(decode(channel, "jpeg", saved("PNG"), NV12), INVALID_PARAM, "not a JPEG")
    refused(
        decode(channel, "jpeg", saved("JPEG", PHOTO.resize((16, 16))), NV12),
        INVALID_PARAM,
        "from 32",
    )
    for target, status in (
        (picture(RGB, 0, 0, b"x"), FORMAT_NOT_MATCH),
        (picture(NV12, 70, 50), INVALID_PARAM),
    ):
        refused(media.dvpp_jpeg_decode_async(channel, *on_device(saved("JPEG")), target, 0), status)


@pytest.mark.parametrize("format", [number for number in FORMATS if number])
def test_each_format_holds_the_picture(channel, format):
    middle, back = picture(format, 70, 50), picture(BGR, 70, 50)
    ok(media.dvpp_vpc_convert_color_async(channel, photo(), middle, 0))
    ok(media.dvpp_vpc_convert_color_async(channel, middle, back, 0))
    ok(acl.rt.synchronize_stream(0))
    assert np.abs(content(back).reshape(50, 80, 3)[:, :70, ::-1] - PIXELS.astype(int)).max() <= 6


def test_an_area_is_pasted_in_its_turn_and_the_rest_stays(channel, stream):
    target, source = picture(RGB, 64, 40), photo()
    areas = media.dvpp_create_roi_config(10, 41, 4, 23), media.dvpp_create_roi_config(16, 47, 2, 21)
    with paused(stream):
        ok(media.dvpp_vpc_crop_and_paste_async(channel, source, target, *areas, stream))
        refused(media.dvpp_free(media.dvpp_get_pic_desc_data(source)), STILL_IN_USE)
        ok(media.dvpp_destroy_pic_desc(source))
        assert not content(target).any()
    ok(acl.rt.synchronize_stream(stream))
    expected = np.zeros((40, 64, 3), np.uint8)
    expected[2:22, 16:48] = PIXELS[4:24, 10:42]
    assert np.array_equal(content(target).reshape(40, 64, 3), expected)


def test_resize_and_a_batch_of_crops(channel):
    small = picture(RGB, 32, 20)
    ok(media.dvpp_vpc_resize_async(channel, photo(), small, media.dvpp_create_resize_config(), 0))
    batches = [media.dvpp_create_batch_pic_desc(count) for count in (1, 2)]
    for batch, index, made in (
        (0, 0, photo()),
        (1, 0, picture(RGB, 16, 6)),
        (1, 1, picture(RGB, 16, 6)),
    ):
        for field in ("data", "size", "format", "width", "height", "width_stride", "height_stride"):
            value = getattr(media, f"dvpp_get_pic_desc_{field}")(made)
            getattr(media, f"dvpp_set_pic_desc_{field}")(
                media.dvpp_get_pic_desc(batches[batch], index), value
            )
    areas = [media.dvpp_create_roi_config(0, 15, top, top + 5) for top in (0, 8)]
    ok(media.dvpp_vpc_batch_crop_async(channel, batches[0], [2], batches[1], areas, 0))
    ok(acl.rt.synchronize_stream(0))
    assert np.array_equal(content(small).reshape(20, 32, 3), PHOTO.resize((32, 20), Image.BILINEAR))
    assert np.array_equal(
        content(media.dvpp_get_pic_desc(batches[1], 1)).reshape(6, 16, 3), PIXELS[8:14, :16]
    )


@pytest.mark.parametrize(
    ("changes", "crop", "paste", "status", "words"),
    [
        ({"width_stride": 72}, None, None, INVALID_PARAM, "a multiple of 16"),
        ({"height_stride": 41}, None, None, INVALID_PARAM, "a multiple of 2"),
        ({"width": 63}, None, None, INVALID_PARAM, "even"),
        ({"size": 100}, None, None, INVALID_PARAM, "at least 3840"),
        ({"size": 10**6}, None, None, BAD_ADDRESS, "past the end"),
        ({"format": 99}, None, None, FORMAT_NOT_MATCH, "format"),
        ({}, (1, 31, 0, 31), None, INVALID_PARAM, "odd at the right"),
        ({}, (0, 71, 0, 31), None, INVALID_PARAM, "within the 70 x 50"),
        ({}, (0, 7, 0, 31), None, INVALID_PARAM, "at least 10 x 6"),
        ({}, None, (8, 39, 0, 31), INVALID_PARAM, "left of the paste area"),
    ],
)
def test_the_rules_of_the_image_unit(channel, changes, crop, paste, status, words):
    target = picture(NV12, 64, 40)
    for name, value in changes.items():
        ok(getattr(media, f"dvpp_set_pic_desc_{name}")(target, value))
    areas = (media.dvpp_create_roi_config(*(area or (0, 31, 0, 31))) for area in (crop, paste))
    refused(media.dvpp_vpc_crop_and_paste_async(channel, photo(), target, *areas, 0), status, words)


def test_a_jpeg_is_encoded_and_its_size_is_written_back(channel):
    source, config = picture(NV12, 70, 50), media.dvpp_create_jpege_config()
    ok(media.dvpp_vpc_convert_color_async(channel, photo(), source, 0))
    size = np.uint32([ok(media.dvpp_jpeg_predict_enc_size(source, config))])
    data = ok(media.dvpp_malloc(size[0]))
    arguments = channel, source, data, acl.util.numpy_to_ptr(size), config, 0
    ok(media.dvpp_jpeg_encode_async(*arguments))
    ok(acl.rt.synchronize_stream(0))
    decoded = np.asarray(Image.open(io.BytesIO(download(data, size[0]))))
    assert np.abs(decoded - PIXELS.astype(int)).mean() < 2
    size -= 1
    ok(media.dvpp_jpeg_encode_async(*arguments))
    refused(acl.rt.synchronize_stream(0), INVALID_PARAM, "size of the output")
