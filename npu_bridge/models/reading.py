"""Reads a SavedModel or a frozen graph."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf import message, text_format  # type: ignore[import-untyped]
from tensorflow.core.protobuf import saved_model_pb2

from npu_bridge.base.messages import brief, must_be, show
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import make_node
from npu_bridge.graph.walks import needed_by
from npu_bridge.models import saved_model
from npu_bridge.models.model import (
    Model,
    ModelError,
    ModelFormatError,
    ModelPathError,
    Setup,
)
from npu_bridge.models.ports import Names, find_ports
from npu_bridge.models.weights import assignment, lift_weights
from npu_bridge.ops import native

_USE_INSTEAD = "Use the SavedModel folder or the frozen .pb file"
_COMPILED = f"is compiled for a card, and only a card can run it. {_USE_INSTEAD} it was made from."
_MINDSPORE = f"is a MindSpore model. {_USE_INSTEAD} of the same model in TensorFlow."
_FOREIGN = {".om": _COMPILED, ".air": _MINDSPORE, ".mindir": _MINDSPORE, ".ms": _MINDSPORE}
_OM_MAGIC = b"IMOD"
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_MAX_MESSAGE_BYTES = 2**31 - 1


def read_model(
    path: str | bytes | os.PathLike[Any],
    *,
    inputs: Names = None,
    outputs: Names = None,
    signature: str | None = None,
) -> Model:
    """Read a frozen ``.pb``, a SavedModel, or the newest of an Estimator's exports in a folder.

    Raises:
        ModelError: The cause is in its text, and its subclass.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(must_be("model_path", "a path", path))
    file = _model_file(os.fsdecode(path))
    what = f"The model {show(str(file))}"
    data = _read_bytes(file, what)
    if file.name in _SAVED_MODEL_FILES:
        saved = _parse(saved_model_pb2.SavedModel(), data, what)
        return _from_saved_model(saved, file.absolute().parent, what, inputs, outputs, signature)
    if signature is not None:
        raise ModelError(must_be("signature", "None for a frozen graph", signature))
    return _from_frozen(_parse(tf.GraphDef(), data, what), file.stem, what, inputs, outputs)


def parse_model(data: bytes, *, inputs: Names = None, outputs: Names = None) -> Model:
    """Read a frozen graph from memory."""
    what = "The model in memory"
    return _from_frozen(_parse(tf.GraphDef(), data, what), "model", what, inputs, outputs)


def import_graph(graph_def: tf.GraphDef, what: str) -> tf.Graph:
    native.available()  # Registers this package's ops.
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(graph_def, name="")
        except (ValueError, TypeError, KeyError, tf.errors.OpError) as error:
            raise ModelFormatError(
                f"{what} is not a valid TensorFlow graph: {brief(error)}"
            ) from None
    return graph


def _model_file(text: str) -> Path:
    path = Path(text)
    if not text or not os.path.isdir(path):
        if reason := _FOREIGN.get(path.suffix.lower()):
            raise ModelFormatError(f"The model {show(text)} {reason}")
        if not os.path.isfile(path):
            raise ModelPathError(must_be("model_path", "a file or a folder that exists", text))
        return path
    exports = sorted(
        (export for export in path.glob("*") if export.name.isdecimal()),
        key=lambda export: -int(export.name),
    )
    for folder in (path, *exports):
        for name in _SAVED_MODEL_FILES:
            if os.path.isfile(folder / name):
                return folder / name
    raise ModelPathError(
        f"The folder {show(text)} holds no saved_model.pb. {_USE_INSTEAD}. A checkpoint must be "
        "exported first, with export_saved_model()."
    )


def _read_bytes(file: Path, what: str) -> bytes:
    try:
        if file.stat().st_size > _MAX_MESSAGE_BYTES:
            raise ModelFormatError(f"{what} is past protobuf's limit of 2 GiB. Use a SavedModel.")
        return file.read_bytes()
    except OSError as error:
        raise ModelPathError(f"{what} cannot be read: {error.strerror}.") from None


def _parse(proto: Any, data: bytes, what: str) -> Any:
    if data.startswith(_OM_MAGIC):
        raise ModelFormatError(f"{what} {_COMPILED}")
    try:
        try:
            proto.ParseFromString(data)
        except message.DecodeError:
            proto.Clear()
            text_format.Parse(data.decode("utf-8-sig"), proto)
    except (text_format.ParseError, UnicodeDecodeError, RecursionError):
        kind = proto.DESCRIPTOR.name
        raise ModelFormatError(
            f"{what} is not a {kind}, or is damaged or cut short. {_USE_INSTEAD}."
        ) from None
    return proto


def _from_frozen(frozen: tf.GraphDef, name: str, what: str, inputs: Names, outputs: Names) -> Model:
    if not frozen.node:
        raise ModelFormatError(f"{what} holds no graph. {_USE_INSTEAD}.")
    lifted, load = _with_variables(frozen)
    graph, nodes = import_graph(lifted, what), {node.name: node for node in frozen.node}
    arguments, results = find_ports(graph, nodes, inputs, outputs)
    needed = needed_by(nodes, [p.tensor for p in results], {p.tensor for p in arguments})
    if variables := sorted(name for name in needed if nodes[name].op in facts.VARIABLES):
        raise ModelFormatError(
            f"{what} is not frozen: it has no value for the variable {show(variables[0])}. Freeze "
            "it, or use a SavedModel."
        )
    return _whole(Model(name, graph, arguments, results, (load,)), what)


def _with_variables(frozen: tf.GraphDef) -> tuple[tf.GraphDef, Setup]:
    nodes, values = lift_weights(frozen.node)
    lifted = tf.GraphDef(node=nodes, versions=frozen.versions, library=frozen.library)
    load, feeds = make_node("npu_load_weights", "NoOp"), {}
    for variable in (node for node in nodes if node.name in values):
        value, assign = assignment(variable)
        lifted.node.extend([value, assign])
        load.input.append(f"^{assign.name}")
        feeds[f"{value.name}:0"] = values[variable.name]
    lifted.node.append(load)
    return lifted, Setup(load.name, feeds)


def _from_saved_model(
    saved: Any, folder: Path, what: str, inputs: Names, outputs: Names, signature: str | None
) -> Model:
    meta = saved_model.serving_graph(saved, folder)
    graph = import_graph(meta.graph_def, what)
    nodes = {node.name: node for node in meta.graph_def.node}
    declared = saved_model.declared_ports(meta, signature)
    if declared is None and outputs is None:
        raise ModelError(f"{what} has no signature, so its outputs must be named.")
    arguments, results = find_ports(graph, nodes, inputs, outputs, declared)
    setup = saved_model.setup_runs(meta, folder)
    return _whole(Model(folder.name, graph, arguments, results, setup), what)


def _whole(model: Model, what: str) -> Model:
    if not model.outputs:
        raise ModelError(f"{what} has no outputs. Name at least one.")
    return model
