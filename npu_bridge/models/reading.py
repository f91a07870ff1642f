"""Reads an ``.om``, a SavedModel, a frozen graph or an ONNX model, recognized by its content."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow.compat.v1 as tf
from google.protobuf import message, text_format
from tensorflow.core.protobuf import saved_model_pb2

from npu_bridge.base.messages import brief, must_be, show
from npu_bridge.graph import facts, imported
from npu_bridge.graph.nodes import make_node
from npu_bridge.graph.walks import needed_by
from npu_bridge.models import saved_model, tables
from npu_bridge.models.converted import converted
from npu_bridge.models.model import (
    ModelError,
    ModelFormatError,
    ModelPathError,
    Setup,
    StoredModel,
)
from npu_bridge.models.om import om_file
from npu_bridge.models.om.recipe import Recipe
from npu_bridge.models.ports import Names, find_ports, onnx_ports
from npu_bridge.models.weights import assignment, lift_weights
from npu_bridge.ops import native
from npu_bridge.options.files import MAX_SIZE, read_json

if TYPE_CHECKING:
    from npu_bridge.models.onnx.source import OnnxSource

_USE_INSTEAD = "Use the SavedModel folder or the frozen .pb file"
_COMPILED = (
    "is compiled for a card, and only a card can run it. Convert the frozen graph that it was made "
    "from: npu-bridge atc --model=MODEL.pb --framework=3 --soc_version=Ascend310 --output=NAME"
)
#: For the message alone, once a file has turned out to be nothing that can run here.
_FOREIGN = {".caffemodel": "a Caffe", ".prototxt": "a Caffe", ".h5": "a Keras"}
_FOREIGN |= dict.fromkeys((".air", ".mindir", ".ms"), "a MindSpore")
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_MAX_MESSAGE_BYTES = 2**31 - 1
#: Weights are loaded in parts of about this size, since each is copied on its way.
_LOAD_BYTES = 2**24
#: An ONNX model starts with its version, a number in field 1. A GraphDef has no such field.
_ONNX_START = b"\x08"
_IN_MEMORY = Path("model")


def read_model(
    path: str | bytes | os.PathLike[Any],
    *,
    inputs: Names = None,
    outputs: Names = None,
    signature: str | None = None,
) -> StoredModel:
    """Read a model's file, a SavedModel's folder, or the newest of an Estimator's exports.

    Raises:
        ModelError: The cause is in its text, and its subclass.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(must_be("model_path", "a path", path))
    data, file, what = _read(os.fsdecode(path))
    if not data.startswith(om_file.MAGIC) and (description := _json_recipe_in(file, data)):
        recipe = description.recipe
        inner = _read(os.path.join(file.parent, recipe.model))
        names = inputs or recipe.inputs, outputs or recipe.outputs, recipe.signature
        return converted(_from_bytes(*inner, *names), description)
    return _from_bytes(data, file, what, inputs, outputs, signature)


def parse_model(data: bytes) -> StoredModel:
    """Read an ``.om`` or a frozen graph from memory."""
    return _from_bytes(data, _IN_MEMORY, "The model in memory", None, None, None)


def read_frozen(path: str) -> tf.GraphDef:
    data, file, what = _read(path)
    if data.startswith(om_file.MAGIC) or _saved_model_in(file, data):
        raise ModelFormatError(
            f"{what} is no frozen graph, but a SavedModel or an .om. Make one with "
            "tf.graph_util.convert_variables_to_constants()."
        )
    if _is_onnx(data, file):
        raise ModelFormatError(f"{what} is no frozen graph. For an ONNX model, use --framework=5.")
    return _graph_in(data, file, what)


def read_onnx(path: str) -> OnnxSource:
    data, file, what = _read(path)
    if not _is_onnx(data, file):
        raise ModelFormatError(f"{what} is no ONNX model. For a frozen graph, use --framework=3.")
    source = _onnx_reader(what)
    model = source.parse(data, what)
    del data  # Its weights would be held three times.
    return source.unpack(model, file.parent, what)


def _is_onnx(data: bytes, file: Path) -> bool:
    is_saved_model = data.startswith(_ONNX_START) and file.name in _SAVED_MODEL_FILES
    is_other = data.startswith((om_file.MAGIC, om_file.CARDS_MAGIC)) or is_saved_model
    return not is_other and (data.startswith(_ONNX_START) or file.suffix.lower() == ".onnx")


def _onnx_reader(what: str) -> Any:
    if importlib.util.find_spec("onnx") is None:
        raise ModelError(f"{what} is an ONNX model. Install npu_bridge with its extra `onnx`.")
    return importlib.import_module("npu_bridge.models.onnx.source")


def _imported(data: bytes, file: Path, what: str, outputs: Names) -> tf.GraphDef:
    reader = _onnx_reader(what)
    from npu_bridge.models.onnx import frozen

    folder = None if file is _IN_MEMORY else file.parent
    return frozen.as_it_is(reader.unpack(reader.parse(data, what), folder, what), outputs, what)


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


def _read(path: str) -> tuple[bytes, Path, str]:
    """Return the bytes of the model at `path`, its file, and what messages call it."""
    file = _model_file(path)
    what = f"The model {show(str(file))}"
    try:
        if file.stat().st_size > _MAX_MESSAGE_BYTES:
            raise ModelFormatError(f"{what} is past protobuf's limit of 2 GiB. Use a SavedModel.")
        return file.read_bytes(), file, what
    except OSError as error:
        raise ModelPathError(f"{what} cannot be read: {error.strerror}.") from None


def _json_recipe_in(file: Path, data: bytes) -> om_file.Description | None:
    """Read a recipe that stands alone as JSON, or return None if the file is something else."""
    what = "The model file"
    try:
        content = read_json(file, what) if len(data) <= MAX_SIZE else None
    except ValueError as error:
        if file.suffix.lower() == ".json":
            raise ModelFormatError(str(error)) from None
        return None
    try:
        if content is None:
            return None
        return om_file.Description.reading_files(Recipe.from_json(content), str(file.parent))
    except ValueError as error:
        raise ModelFormatError(f"{what} {show(str(file))}: {error}") from None


def _from_bytes(
    data: bytes, file: Path, what: str, inputs: Names, outputs: Names, signature: str | None
) -> StoredModel:
    if saved := _saved_model_in(file, data):
        return _from_saved_model(saved, file.absolute().parent, what, inputs, outputs, signature)
    if signature is not None:
        raise ModelError(must_be("signature", "None for a frozen graph", signature))
    if _is_onnx(data, file):
        return from_frozen(_imported(data, file, what, outputs), file.stem, what, inputs, None)
    if not data.startswith(om_file.MAGIC):
        return from_frozen(_graph_in(data, file, what), file.stem, what, inputs, outputs)
    try:
        description, graph = om_file.unpack(data, what)
    except ValueError as error:
        raise ModelFormatError(str(error)) from None
    recipe, frozen = description.recipe, _graph_in(graph, file, what)
    model = from_frozen(frozen, file.stem, what, inputs or recipe.inputs, outputs or recipe.outputs)
    return converted(model, description)


def _saved_model_in(file: Path, data: bytes) -> Any:
    """Parse a SavedModel, or return None. Users give its file name to frozen graphs too."""
    saved = file.name in _SAVED_MODEL_FILES and _parse(saved_model_pb2.SavedModel(), data)
    return saved if saved and saved.meta_graphs else None


def _graph_in(data: bytes, file: Path, what: str) -> tf.GraphDef:
    if data.startswith(om_file.CARDS_MAGIC):
        raise ModelFormatError(f"{what} {_COMPILED}")
    graph = _parse(tf.GraphDef(), data)
    if graph and graph.node:
        return graph
    if kind := _FOREIGN.get(file.suffix.lower()):
        raise ModelFormatError(f"{what} is {kind} model. {_USE_INSTEAD} of it in TensorFlow.")
    fault = (
        "holds no graph"
        if graph
        else "is not a GraphDef or a SavedModel, or is damaged or cut short"
    )
    raise ModelFormatError(f"{what} {fault}. {_USE_INSTEAD}.")


def _parse(proto: Any, data: bytes) -> Any:
    """Parse `data` in binary or as text, or return None if it is not such a message."""
    try:
        try:
            proto.ParseFromString(data)
        except message.DecodeError:
            proto.Clear()
            text_format.Parse(data.decode("utf-8-sig"), proto)
    except (text_format.ParseError, UnicodeDecodeError, RecursionError):
        return None
    return proto


def from_frozen(
    frozen: tf.GraphDef, name: str, what: str, inputs: Names, outputs: Names
) -> StoredModel:
    lifted, loads = _with_variables(frozen)
    graph, nodes = import_graph(lifted, what), {node.name: node for node in frozen.node}
    if ends := imported.Ends.read(nodes):
        arguments, results = onnx_ports(graph, nodes, inputs, outputs, ends)
    else:
        arguments, results = find_ports(graph, nodes, inputs, outputs)
    needed = needed_by(nodes, [p.tensor for p in results], {p.tensor for p in arguments})
    if variables := sorted(name for name in needed if nodes[name].op in facts.VARIABLES):
        raise ModelFormatError(
            f"{what} is not frozen: it has no value for the variable {show(variables[0])}. Freeze "
            "it, or use a SavedModel."
        )
    fills = tables.initializers(nodes, needed)
    tables.require_filled(frozen, nodes, {*needed, *fills}, what)
    setup = (*loads, *(Setup(fill, {}) for fill in fills))
    return _require_outputs(StoredModel(name, graph, arguments, results, setup), what)


def _with_variables(frozen: tf.GraphDef) -> tuple[tf.GraphDef, list[Setup]]:
    nodes, values = lift_weights(frozen.node)
    lifted = tf.GraphDef(node=nodes, versions=frozen.versions, library=frozen.library)
    parts: dict[int, dict[str, Any]] = {}
    targets: dict[int, tf.NodeDef] = {}
    total = 0
    for variable in (node for node in nodes if node.name in values):
        value, assign = assignment(variable)
        lifted.node.extend([value, assign])
        part = total // _LOAD_BYTES
        load = targets.setdefault(part, make_node(f"npu_load_weights_{part}", "NoOp"))
        load.input.append(f"^{assign.name}")
        parts.setdefault(part, {})[f"{value.name}:0"] = values[variable.name]
        elements = tf.TensorShape(variable.attr["shape"].shape).num_elements()
        total += elements * tf.as_dtype(variable.attr["dtype"].type).size
    lifted.node.extend(targets.values())
    return lifted, [Setup(targets[part].name, feeds) for part, feeds in parts.items()]


def _from_saved_model(
    saved: Any, folder: Path, what: str, inputs: Names, outputs: Names, signature: str | None
) -> StoredModel:
    meta = saved_model.serving_graph(saved, folder)
    graph = import_graph(meta.graph_def, what)
    nodes = {node.name: node for node in meta.graph_def.node}
    declared = saved_model.declared_ports(meta, signature)
    if declared is None and outputs is None:
        raise ModelError(f"{what} has no signature, so its outputs must be named.")
    arguments, results = find_ports(graph, nodes, inputs, outputs, declared)
    setup = saved_model.setup_runs(meta, folder)
    return _require_outputs(StoredModel(folder.name, graph, arguments, results, setup), what)


def _require_outputs(model: StoredModel, what: str) -> StoredModel:
    if not model.outputs:
        raise ModelError(f"{what} has no outputs. Name at least one.")
    return model
