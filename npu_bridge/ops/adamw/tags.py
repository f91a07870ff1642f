"""Tags an AdamW update in a v1 graph, and builds the kernel node that the tags describe.

An update ends in a NoOp whose ``_npu_adamw`` attribute holds the kernel's attributes as JSON. Among
its control inputs are its *parts*: nodes whose ``_npu_adamw_input`` attribute is the position of
one of the kernel's inputs. The assignments of the variables are parts, and their own first input
is the variable. The other parts are identities of the gradients and hyperparameters.

No tag holds a node's name, so an import under a prefix keeps them true. And since a part's input
has already passed through any v1 cond or loop around it, the kernel lands in the same frame.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.ops.adamw import standard as standard
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight

UPDATE_TAG = "_npu_adamw"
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
    attributes = {
        "format_version": _FORMAT_VERSION,
        "decays": [weight.decays for weight in weights],
        "negate_gradient": negate_gradient,
    }
    set_tag(done, UPDATE_TAG, json.dumps(attributes))
    return done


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
    kernel = tf.NodeDef(
        name=done.name,
        op=_KERNEL_FOR[stores[0].op],
        input=[*(store.input[0] for store in stores), *(value.name for value in values), *waits],
        device=done.device,
    )
    kernel.attr["N"].i = count
    kernel.attr["T"].type = _stored_type(stores[0])
    kernel.attr["S"].type = _stored_type(stores[count])
    kernel.attr["decays"].list.b.extend(attributes["decays"])
    kernel.attr["negate_gradient"].b = attributes["negate_gradient"]
    return kernel


def is_store(node: tf.NodeDef) -> bool:
    return _PART_TAG in node.attr and node.op in _KERNEL_FOR


def _stored_type(store: tf.NodeDef) -> Any:
    return store.attr["T" if store.op == "Assign" else "dtype"].type
