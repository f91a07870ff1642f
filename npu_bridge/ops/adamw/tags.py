"""Tags an AdamW update in a graph, and builds the kernel node that the tags describe.

In a v1 graph, an update ends in a NoOp whose ``_npu_adamw`` attribute holds the kernel's attributes
as JSON. Among its control inputs are its *parts*: nodes whose ``_npu_adamw_input`` attribute is the
position of one of the kernel's inputs. The assignments of the variables are parts, and their own
first input is the variable. The other parts are identities of the gradients and hyperparameters.

No tag holds a node's name, so an import under a prefix keeps them true. And since a part's input
has already passed through any v1 cond or loop around it, the kernel lands in the same frame.

A ``tf.function`` runs every assignment, needed or not. So there the update is one call, with the
tag ``_npu_adamw_call``. Its inputs are the gradients, the hyperparameters, and then the variables.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import set_tag, tag_scope
from npu_bridge.ops.adamw import standard as standard
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight
from npu_bridge.ops.layers.activations import CARD_OP_TAG, INSIDE

UPDATE_TAG = "_npu_adamw"
CALL_TAG = "_npu_adamw_call"
_PART_TAG = "_npu_adamw_input"
_FORMAT_VERSION = 1
_KERNEL_FOR = {"Assign": "NpuApplyAdamW", "AssignVariableOp": "NpuResourceApplyAdamW"}


def tagged_update(
    weights: list[Weight], hyper: Hyperparameters, negate_gradient: bool
) -> tf.Operation:
    """Build the update in tagged standard ops, for weights that one kernel call can take."""
    hyper = Hyperparameters(*map(tf.identity, hyper))
    weights = [weight._replace(grad=tf.identity(weight.grad)) for weight in weights]
    var_stores, m_stores, v_stores = zip(
        *standard.assign(weights, hyper, negate_gradient), strict=True
    )
    values = [*(weight.grad for weight in weights), *hyper]
    parts = [*var_stores, *m_stores, *v_stores, *(value.op for value in values)]
    for position, part in enumerate(parts):
        set_tag(part, _PART_TAG, str(position))
    with tf.control_dependencies(parts):
        done = tf.no_op("adamw")
    set_tag(done, UPDATE_TAG, _tag_text(weights, negate_gradient))
    return done


def tagged_call(
    weights: list[Weight], hyper: Hyperparameters, negate_gradient: bool
) -> tf.Operation:
    """Build the update as one tagged call of standard ops, inside a ``tf.function``."""
    variables, grads, ms, vs, _ = zip(*weights, strict=True)

    def adamw(grads: list[tf.Tensor], hyper: Hyperparameters) -> None:
        for variable in (*variables, *ms, *vs):  # This fixes their order among the call's inputs.
            tf.get_default_graph().capture(variable.handle)
        given = [weight._replace(grad=grad) for weight, grad in zip(weights, grads, strict=True)]
        with tag_scope(CARD_OP_TAG, INSIDE):
            standard.assign(given, hyper, negate_gradient)

    tf.function(adamw, autograph=False).get_concrete_function(grads, hyper)(grads, hyper)
    ops = reversed(tf.get_default_graph().get_operations())
    call = next(op for op in ops if op.type == "StatefulPartitionedCall")
    slot_type = ms[0].dtype.as_datatype_enum
    set_tag(call, CALL_TAG, _tag_text(weights, negate_gradient, slot_type=slot_type))
    return call


def _tag_text(weights: list[Weight], negate_gradient: bool, **more: int) -> str:
    decays = [weight.decays for weight in weights]
    attributes = {"decays": decays, "negate_gradient": negate_gradient, **more}
    return json.dumps({"format_version": _FORMAT_VERSION, **attributes})


def kernel_for_call(call: tf.NodeDef) -> tf.NodeDef:
    """The node to run in place of a tagged call: itself, if its inputs or results have changed."""
    attributes = json.loads(call.attr[CALL_TAG].s)
    if call.op != "StatefulPartitionedCall" or attributes["format_version"] != _FORMAT_VERSION:
        return call
    count, types = len(attributes["decays"]), call.attr["Tin"].list.type
    first, end = count + len(Hyperparameters._fields), len(types)
    if end != first + 3 * count or call.attr["Tout"].list.type:
        return call
    inputs = [*call.input[first:end], *call.input[:first], *call.input[end:]]
    op = _KERNEL_FOR["AssignVariableOp"]
    return _kernel(call, op, inputs, (types[0], attributes["slot_type"]), attributes)


def kernel_node(done: tf.NodeDef, nodes: Mapping[str, tf.NodeDef]) -> tf.NodeDef:
    """The node to run in place of `done`: itself, if an edit of the graph has broken the tags."""
    attributes = json.loads(done.attr[UPDATE_TAG].s)
    if done.op != "NoOp" or attributes["format_version"] != _FORMAT_VERSION:
        return done
    count = len(attributes["decays"])

    numbered, waits = [], []
    for control_input in done.input:
        node = nodes.get(control_input.removeprefix("^"))
        if node is not None and _PART_TAG in node.attr:
            numbered.append((int(node.attr[_PART_TAG].s), node))
        else:
            waits.append(control_input)
    numbered.sort(key=lambda pair: pair[0])
    if [position for position, _ in numbered] != [*range(4 * count + len(Hyperparameters._fields))]:
        return done
    parts = [node for _, node in numbered]
    stores, values = parts[: 3 * count], parts[3 * count :]
    if stores[0].op not in _KERNEL_FOR:
        return done

    # The identities stay, and with them the control inputs that they hold.
    inputs = [*(store.input[0] for store in stores), *(value.name for value in values), *waits]
    types = _stored_type(stores[0]), _stored_type(stores[count])
    return _kernel(done, _KERNEL_FOR[stores[0].op], inputs, types, attributes)


def _kernel(
    old: tf.NodeDef, op: str, inputs: list[str], types: tuple[int, int], attributes: dict[str, Any]
) -> tf.NodeDef:
    kernel = tf.NodeDef(name=old.name, op=op, input=inputs, device=old.device)
    kernel.attr["N"].i = len(attributes["decays"])
    kernel.attr["T"].type, kernel.attr["S"].type = types
    kernel.attr["decays"].list.b.extend(attributes["decays"])
    kernel.attr["negate_gradient"].b = attributes["negate_gradient"]
    return kernel


def is_store(node: tf.NodeDef) -> bool:
    return _PART_TAG in node.attr and node.op in _KERNEL_FOR


def _stored_type(store: tf.NodeDef) -> Any:
    return store.attr["T" if store.op == "Assign" else "dtype"].type
