"""One function for each ONNX op. Importing this package registers them all."""

from npu_bridge.models.onnx.ops import convolution as convolution
from npu_bridge.models.onnx.ops import normalization as normalization
from npu_bridge.models.onnx.ops import pooling as pooling
from npu_bridge.models.onnx.ops import products as products
