"""Runs an ONNX model through the importer in float32, and on ONNX Runtime."""

import copy
import os

import onnx
import tensorflow.compat.v1 as tf
from onnx import helper, numpy_helper

from npu_bridge.models.onnx import importer, source

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def model_of(nodes, inputs, outputs, weights=(), opset=17):
    """Make a model. `inputs` and `weights` are arrays by name, and `outputs` are names."""
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    initializers = [numpy_helper.from_array(x, name) for name, x in dict(weights).items()]
    ends = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "model", described, ends, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def imported(model, feeds, shapes=()):
    """Give the outputs of the imported model. `shapes` may open sizes, with None."""
    read = source.unpack(copy.deepcopy(model), None, "The model")
    outputs = [value.name for value in model.graph.output]
    frozen, tensors = importer.import_model(read, dict(shapes), outputs, "The model")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(frozen, name="")
        return session.run([tensors[y] for y in outputs], {tensors[x]: feeds[x] for x in feeds})


def on_onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
