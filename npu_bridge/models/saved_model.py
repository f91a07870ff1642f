"""What a SavedModel's ``MetaGraphDef`` says: its signatures, and how its state is restored."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

from npu_bridge.base.messages import must_be, show
from npu_bridge.graph.nodes import node_name
from npu_bridge.models.model import ModelError, ModelFormatError, Setup
from npu_bridge.models.ports import Declared

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = (tf.saved_model.MAIN_OP_KEY, tf.saved_model.LEGACY_INIT_OP_KEY)


def serving_graph(saved: saved_model_pb2.SavedModel, folder: Path) -> tf.MetaGraphDef:
    """Return the graph that is tagged for serving on any device, or else the only one."""
    graphs = sorted(saved.meta_graphs, key=lambda graph: len(graph.meta_info_def.tags))
    for graph in graphs:
        if tf.saved_model.SERVING in graph.meta_info_def.tags or len(graphs) == 1:
            return graph
    tags = [list(graph.meta_info_def.tags) for graph in graphs]
    raise ModelFormatError(
        f"{show(str(folder))} has no graph with the tag 'serve'. Its tags: {tags}"
    )


def declared_ports(meta: tf.MetaGraphDef, key: str | None) -> tuple[Declared, Declared] | None:
    """Return the inputs and outputs of the signature `key`, the default one, or the only one."""
    keys = sorted(name for name in meta.signature_def if not name.startswith("__"))
    if key is None and not keys:
        return None
    default = keys[0] if len(keys) == 1 else tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if (key or default) not in keys:
        raise ModelError(must_be("signature", f"one of the model's, {keys}", key))
    signature = meta.signature_def[key or default]
    for name, info in (*signature.inputs.items(), *signature.outputs.items()):
        if not info.name:
            raise ModelFormatError(
                f"{show(name)} is sparse or ragged. A model's ports must be dense."
            )
    return (
        {name: info.name for name, info in signature.inputs.items()},
        {name: info.name for name, info in signature.outputs.items()},
    )


def setup_runs(meta: tf.MetaGraphDef, folder: Path) -> tuple[Setup, ...]:
    """Restore the variables, then fill the tables."""
    runs = []
    if meta.saver_def.restore_op_name:
        prefix = {meta.saver_def.filename_tensor_name: folder / "variables" / "variables"}
        runs.append(_given_paths(meta.saver_def.restore_op_name, prefix))
    if init_op := _init_op(meta):
        assets = {a.tensor_info.name: folder / "assets" / a.filename for a in _assets(meta)}
        runs.append(_given_paths(init_op, assets))
    return tuple(runs)


def _given_paths(target: str, paths: dict[str, Path]) -> Setup:
    feeds = {name: functools.partial(np.array, bytes(path), object) for name, path in paths.items()}
    return Setup(node_name(target), feeds)


def _init_op(meta: tf.MetaGraphDef) -> str | None:
    if _INIT_SIGNATURE in meta.signature_def:
        return meta.signature_def[_INIT_SIGNATURE].outputs[_INIT_SIGNATURE].name
    kept = (meta.collection_def[key] for key in _INIT_COLLECTIONS if key in meta.collection_def)
    return next((name for collection in kept for name in collection.node_list.value), None)


def _assets(meta: tf.MetaGraphDef) -> list[meta_graph_pb2.AssetFileDef]:
    if meta.asset_file_def or tf.saved_model.ASSETS_KEY not in meta.collection_def:
        return list(meta.asset_file_def)
    packed = meta.collection_def[tf.saved_model.ASSETS_KEY].any_list.value
    return [meta_graph_pb2.AssetFileDef.FromString(asset.value) for asset in packed]
