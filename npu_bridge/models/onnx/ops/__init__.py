"""One function for each ONNX op. Importing this package registers them all."""

from npu_bridge.models.onnx.ops import activations as activations
from npu_bridge.models.onnx.ops import branches as branches
from npu_bridge.models.onnx.ops import convolution as convolution
from npu_bridge.models.onnx.ops import detection as detection
from npu_bridge.models.onnx.ops import elementwise as elementwise
from npu_bridge.models.onnx.ops import indexing as indexing
from npu_bridge.models.onnx.ops import moving as moving
from npu_bridge.models.onnx.ops import normalization as normalization
from npu_bridge.models.onnx.ops import pooling as pooling
from npu_bridge.models.onnx.ops import products as products
from npu_bridge.models.onnx.ops import quantization as quantization
from npu_bridge.models.onnx.ops import recurrent as recurrent
from npu_bridge.models.onnx.ops import reductions as reductions
from npu_bridge.models.onnx.ops import resizing as resizing
from npu_bridge.models.onnx.ops import sampling as sampling
from npu_bridge.models.onnx.ops import shapes as shapes
