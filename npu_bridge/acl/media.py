"""The image unit (DVPP). The calls for video raise ``NotImplementedError``."""

# ruff: noqa: F401
# mypy: implicit-reexport
from npu_bridge.acl.images.codecs import (
    dvpp_jpeg_decode_async,
    dvpp_jpeg_encode_async,
    dvpp_jpeg_get_image_info,
    dvpp_jpeg_get_image_info_v2,
    dvpp_jpeg_predict_dec_size,
    dvpp_jpeg_predict_enc_size,
    dvpp_png_decode_async,
    dvpp_png_get_image_info,
    dvpp_png_predict_dec_size,
)
from npu_bridge.acl.images.descriptions import (
    GENERATED_CALLS,
    dvpp_create_batch_pic_desc,
    dvpp_create_channel,
    dvpp_create_roi_config,
    dvpp_destroy_batch_pic_desc,
    dvpp_destroy_channel,
    dvpp_destroy_roi_config,
    dvpp_get_pic_desc,
    dvpp_set_roi_config,
)
from npu_bridge.acl.images.vpc import (
    dvpp_vpc_batch_crop_and_paste_async,
    dvpp_vpc_batch_crop_async,
    dvpp_vpc_batch_crop_resize_async,
    dvpp_vpc_convert_color_async,
    dvpp_vpc_crop_and_paste_async,
    dvpp_vpc_crop_async,
    dvpp_vpc_crop_resize_async,
    dvpp_vpc_crop_resize_paste_async,
    dvpp_vpc_resize_async,
)
from npu_bridge.acl.memory.calls import dvpp_free, dvpp_malloc
from npu_bridge.base.unsupported import all_unsupported

globals().update(GENERATED_CALLS)

__getattr__ = all_unsupported(
    "acl.media", "of a card's image and video unit, only JPEG, PNG, resizing and cropping are"
)
