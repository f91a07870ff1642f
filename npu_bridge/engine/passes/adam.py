"""Runs Adam's updates in fewer passes over memory, with the same operations in the same order."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, control_inputs, make_node, node_name, tensor_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.walks import needed_by, origin_of
from npu_bridge.ops import native

_FLOAT = tf.float32.as_datatype_enum
#: It computes ``var -= m * lr / (sqrt(v) + epsilon)``, and need not update its accumulator, v.
_SPARSE_KERNELS = {"AssignSub": "ApplyAdagradV2", "AssignSubVariableOp": "ResourceApplyAdagradV2"}
_DECAY, _LEAST_ELEMENTS = "NpuDecay", 2**15


def in_fewer_passes(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if scope.is_function or "_XlaCompile" in node.attr:
        return [node]
    if node.op in ("ApplyAdam", "ResourceApplyAdam"):
        return [_dense(node, scope.inlined.nodes)]
    if node.op == "Assign":
        return [_decay(node, scope)]
    return [_sparse(node, scope) if node.op in _SPARSE_KERNELS else node]


def replaced_by(kernel: tf.NodeDef, originals: Nodes) -> list[str]:
    """Give the nodes that a sparse update's kernel does without, if `kernel` is one."""
    original = originals.get(kernel.name)
    if original is not None and kernel.op == _DECAY:
        product = originals[node_name(original.input[1])]
        return [product.name, node_name(product.input[0])]
    if original is None or _SPARSE_KERNELS.get(original.op) != kernel.op:
        return []
    return [node.name for node in _step_of(original, originals)]


def read_before_decay(running: Nodes, originals: Nodes) -> list[str]:
    """Give the products that a run needs, though their variables decay in place without them."""
    decays = (node for node in running.values() if node.op == _DECAY)
    products = (replaced_by(node, originals)[0] for node in decays)
    return [f"{name}:0" for name in products if name in running]


def _decay(store: tf.NodeDef, scope: Scope) -> tf.NodeDef:
    """Do ``moment.assign(moment * beta)`` in place, for a large variable that is not trained."""
    nodes = scope.inlined.nodes
    variable, product = (nodes[node_name(source)] for source in store.input[:2])
    if product.op != "Mul" or len(product.input) > 2 or variable.op not in facts.VARIABLES:
        return store
    read, factor = nodes[node_name(product.input[0])], product.input[1]
    size = tf.TensorShape(variable.attr["shape"].shape).num_elements() or 0
    if (
        (read.op, list(map(node_name, read.input))) != ("Identity", [variable.name])
        or store.attr["T"].type != _FLOAT
        or size < _LEAST_ELEMENTS
        or Role.LIVE in scope.role(variable.name)
        or scope.role(factor) is not Role.CONSTANT
        or any(control_inputs(nodes[name]) for name in needed_by(nodes, [factor]))
        or scope.inlined.schema.graph.get_tensor_by_name(tensor_name(factor)).shape.rank != 0
        or not native.available()
    ):
        return store
    return make_node(store.name, _DECAY, [store.input[0], factor, *control_inputs(store)])


def _dense(node: tf.NodeDef, nodes: Nodes) -> tf.NodeDef:
    origins = [origin_of(nodes, source) for source in node.input[:3]]
    variables = {
        origin.attr.get("shared_name", tf.AttrValue()).s or origin.name
        for origin in origins
        if origin.op in facts.VARIABLES
    }
    is_nesterov = "use_nesterov" in node.attr and node.attr["use_nesterov"].b
    if len(variables) < 3 or is_nesterov or node.attr["T"].type != _FLOAT or not native.available():
        return node
    return make_node(node.name, f"Npu{node.op}", node.input)


def _sparse(store: tf.NodeDef, scope: Scope) -> tf.NodeDef:
    """Fuse the five passes over the whole table with which a sparse update ends."""
    nodes, graph = scope.inlined.nodes, scope.inlined.schema.graph
    if not (step := _step_of(store, nodes)):
        return store
    _, scaled, padded, root = step
    (rate, m), epsilon, v = scaled.input[:2], padded.input[1], nodes[node_name(root.input[0])]
    if v.op not in ("ScatterAdd", "ReadVariableOp"):
        return store
    shapes = [
        tensor.shape for n in step[1:] for tensor in graph.get_operation_by_name(n.name).inputs
    ]
    rate_shape, m_shape, _, epsilon_shape, v_shape = shapes
    variable, slot = (origin_of(nodes, node.input[0]) for node in (store, v))
    if (
        root.attr["T"].type != _FLOAT
        or (rate_shape.rank, epsilon_shape.rank) != (0, 0)
        or not all(node.op in facts.VARIABLES for node in (variable, slot))
        or variable is slot
        or not (m_shape.is_fully_defined() and m_shape == v_shape)
        or tf.TensorShape(variable.attr["shape"].shape) != m_shape
    ):
        return store
    waits = [wait for node in (store, *step) for wait in control_inputs(node)]
    if store.op == "AssignSub" and v.op == "ScatterAdd":
        accumulator = root.input[0]
    elif store.op == "AssignSubVariableOp" and _is_read_after_scatter(v, nodes):
        accumulator, waits = v.input[0], [*waits, *control_inputs(v)]
    else:
        return store
    inputs = [store.input[0], accumulator, rate, epsilon, m, *dict.fromkeys(waits)]
    is_locking = store.op != "AssignSub" or bool(scope.inlined.schema.attr(store, "use_locking").b)
    attrs = {"T": tf.float32, "update_slots": False, "use_locking": is_locking}
    return make_node(store.name, _SPARSE_KERNELS[store.op], inputs, **attrs)


def _step_of(store: tf.NodeDef, nodes: Nodes) -> list[tf.NodeDef]:
    """Give the division, product, sum and root of a stored ``lr * m / (sqrt(v) + epsilon)``."""
    division = nodes[node_name(store.input[1])]
    if division.op != "RealDiv":
        return []
    scaled, padded = (nodes[node_name(source)] for source in division.input[:2])
    if scaled.op != "Mul" or padded.op not in ("Add", "AddV2"):
        return []
    root = nodes[node_name(padded.input[0])]
    return [division, scaled, padded, root] if root.op == "Sqrt" else []


def _is_read_after_scatter(read: tf.NodeDef, nodes: Nodes) -> bool:
    waits = (nodes[node_name(wait)] for wait in control_inputs(read))
    return read.op == "ReadVariableOp" and any(
        node.op == "ResourceScatterAdd" and node.input[0] == read.input[0] for node in waits
    )
