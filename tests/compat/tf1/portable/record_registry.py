"""Prints the table npu_bridge/compat/tf1/portable/registry.tsv. It runs on TensorFlow 1.15."""

import importlib
import re

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python import pywrap_tensorflow as c_api


def messages(descriptor, found):
    if descriptor.full_name not in found:
        found[descriptor.full_name] = [field.name for field in descriptor.fields]
        for field in descriptor.fields:
            if field.message_type is not None:
                messages(field.message_type, found)
    return found


def entry(attr):
    allowed = attr.allowed_values.list
    values = [*map(str, sorted(set(allowed.type))), *(text.decode() for text in allowed.s)]
    assert not re.search(r"[\s,=]", "".join(values)), attr
    mark = "" if attr.HasField("default_value") else "!"
    return attr.name + mark + ("=" + ",".join(values) if values else "")


assert tf.__version__.startswith("1.15"), "Only TensorFlow 1.15 may write the table."
importlib.import_module("tensorflow.contrib.image")  # Its ops are registered on import.
print(f"# The ops and messages of TensorFlow {tf.__version__}. See registry.py.")
print("tensorflow.DataType", " ".join(map(str, types_pb2.DataType.values())), sep="\t")
for name, fields in sorted(messages(tf.MetaGraphDef.DESCRIPTOR, {}).items()):
    print(name, " ".join(fields), sep="\t")
ops = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
for op in sorted(ops, key=lambda op: op.name):
    if not op.name.startswith("_"):
        print(op.name, " ".join(map(entry, op.attr)), sep="\t")
