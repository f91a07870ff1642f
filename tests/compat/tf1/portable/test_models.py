"""With TF1_PYTHON set to an interpreter that has TensorFlow 1.15, the files are run on that too."""

import json
import os
import subprocess

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from npu_bridge.compat.tf1.portable import registry
from npu_bridge.compat.tf1.portable.gaps import gaps_in
from npu_bridge.npu_init import npu_config_proto
from tests.compat.tf1.portable import reading, writing
from tests.compat.tf1.portable.models import MODELS

QUICK = ("convolutional", "input_pipeline", "wide_and_deep", "functional_control_flow")


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=() if n in QUICK else pytest.mark.long) for n in MODELS],
)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written") / request.param
    writing.write(request.param, folder)
    return folder


def newer_fields(message):
    known = registry.members(message.DESCRIPTOR.full_name)
    for field, value in message.ListFields():
        if field.name not in known:
            yield field.full_name
        elif field.message_type is not None and not field.message_type.GetOptions().map_entry:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from newer_fields(part)


def test_the_files_hold_only_what_1_15_knows(folder):
    export = saved_model_pb2.SavedModel.FromString((folder / "export/saved_model.pb").read_bytes())
    metas = [
        *export.meta_graphs,
        tf.MetaGraphDef.FromString((folder / "model.meta").read_bytes()),
        text_format.Parse((folder / "model.meta.pbtxt").read_text(), tf.MetaGraphDef()),
    ]
    graphs = [
        tf.GraphDef.FromString((folder / "frozen.pb").read_bytes()),
        text_format.Parse((folder / "graph.pbtxt").read_text(), tf.GraphDef()),
    ]

    assert [gaps_in(graph) for graph in (*graphs, *(m.graph_def for m in metas))] == [{}] * 5
    assert {field for message in (*graphs, *metas) for field in newer_fields(message)} == set()


@pytest.mark.parametrize("load", [reading.frozen, reading.checkpoint])
@pytest.mark.parametrize("config", [tf.ConfigProto, npu_config_proto])
def test_the_files_give_the_same_values_here(folder, load, config):
    reading.compare(load, folder, config())


@pytest.mark.skipif("TF1_PYTHON" not in os.environ, reason="TF1_PYTHON names no TensorFlow 1.15")
def test_the_files_give_the_same_values_on_1_15(folder):
    command = [os.environ["TF1_PYTHON"], "-I", reading.__file__, folder.parent]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert json.loads(done.stdout) == {}
