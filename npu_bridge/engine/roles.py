"""What part each node plays in a model, worked out from the graph alone."""

from __future__ import annotations

import enum
import re
from collections import defaultdict
from collections.abc import Callable, Mapping

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.nodes import VARIABLE_OPS, VARIABLE_READS, data_inputs, node_name
from npu_bridge.engine.schema import Schema


class Role(enum.Flag):
    """A node has any number of these. With none, it is a constant."""

    CONSTANT = 0
    #: Its value changes from run to run.
    VARIES = enum.auto()
    #: It depends on the model's input or weights. A learning rate or a random mask does not.
    LIVE = enum.auto()
    #: It depends on a matrix multiply or a convolution.
    AFTER_CUBE = enum.auto()
    #: It is a variable's value, moved at most.
    VARIABLE = enum.auto()
    #: It belongs to the backward pass.
    GRADIENT = enum.auto()
    #: It works on finished gradients, as clipping and optimizers do.
    AFTER_GRADIENT = enum.auto()
    #: It only prepares a variable's next value, or an element of an input queue.
    UPKEEP = enum.auto()


_INHERITED = Role.VARIES | Role.LIVE | Role.AFTER_CUBE | Role.AFTER_GRADIENT
_GRADIENT_SCOPE = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?|gradient_tape)/")
_GRADIENT_OF = re.compile(r"(.+?)_grad(?:_\d+)?/")
_STORES = re.compile(
    r"(Resource)?(Sparse)?(Assign|Apply|Scatter(?!Nd$))|Npu.*AdamW|.*(Enqueue|Dataset)"
)
_READS_NO_VALUES = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
_PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})
_RANDOM = re.compile(r"Random|.*TruncatedNormal|Multinomial")


class Roles:
    """The roles of the nodes of a growing graph, or of a function's body."""

    def __init__(
        self, schema: Schema, is_weight: Callable[[tf.NodeDef], bool], base: Role = Role.CONSTANT
    ) -> None:
        """`base` is what the call of a function passes on to all of its nodes."""
        self._schema = schema
        self._is_weight = is_weight
        self._base = base
        self._roles: dict[str, Role] = {}
        #: For a node of the backward pass, the node whose gradient it helps to compute.
        self.forward_of: dict[str, str] = {}

    def __getitem__(self, source: str) -> Role:
        # The one input that can be unknown is the back edge of a loop.
        return self._roles.get(node_name(source), Role.VARIES | Role.LIVE)

    def declare(self, argument: str, role: Role) -> None:
        self._roles[argument] = role

    def add(self, nodes: list[tf.NodeDef]) -> None:
        """Inputs must come before their users."""
        for node in nodes:
            self._roles[node.name] = self._from_inputs(node)
        self._mark_upkeep(nodes)

    def _from_inputs(self, node: tf.NodeDef) -> Role:
        if node.op in VARIABLE_OPS:
            role = Role.VARIES | Role.VARIABLE
            return role | Role.LIVE if self._is_weight(node) else role
        family = op_lists.family(node.op)
        inputs = [self[source] for source in data_inputs(node)]
        role = self._base
        if node.op not in _READS_NO_VALUES:
            for source in inputs:
                role |= source & _INHERITED
        if inputs and (family in op_lists.MOVING or node.op in VARIABLE_READS):
            role |= inputs[0] & Role.VARIABLE
        if _RANDOM.match(node.op):
            role |= Role.VARIES
        elif node.op in _PLACEHOLDERS or self._gives_data(node):
            role |= Role.VARIES | Role.LIVE
        if family in op_lists.CUBE:
            return self._side(node, (role | Role.LIVE | Role.AFTER_CUBE) & ~Role.AFTER_GRADIENT)
        if any(Role.GRADIENT in source for source in inputs) and node.op not in _READS_NO_VALUES:
            role |= Role.AFTER_GRADIENT
        return self._side(node, role)

    def _gives_data(self, node: tf.NodeDef) -> bool:
        is_stateful = self._schema.op_def(node.op).is_stateful
        return is_stateful and node.op not in VARIABLE_READS and not _STORES.match(node.op)

    def _side(self, node: tf.NodeDef, role: Role) -> Role:
        """Add GRADIENT to the role of a node in the backward pass."""
        if forward := self._forward_node(node.name):
            self.forward_of[node.name] = forward
        if forward or Role.GRADIENT in self._base or _GRADIENT_SCOPE.search(node.name):
            # It VARIES even so: a fixed loss scale that overflows must be noticed.
            return (role | Role.GRADIENT | Role.VARIES) & ~Role.AFTER_GRADIENT
        return role

    def _forward_node(self, name: str) -> str | None:
        """TensorFlow puts the gradient of the node ``a/b`` in the scope ``<any>/a/b_grad``."""
        match = _GRADIENT_OF.match(name)
        path = match[1] if match else ""
        while path := path.partition("/")[2]:
            if path in self._roles:
                return path
        return None

    def _mark_upkeep(self, nodes: list[tf.NodeDef]) -> None:
        stored = self._only_stored(nodes)
        for node in nodes:
            if node.name not in stored:
                continue
            # A model's last layers are only stored too, when they feed a metric. A moving average
            # differs from them in that it starts from state that is not trained.
            inputs = [self[source] for source in data_inputs(node)]
            continues_state = any(
                role & (Role.VARIABLE | Role.LIVE) == Role.VARIABLE
                or (Role.UPKEEP | Role.AFTER_CUBE) in role
                for role in inputs
            )
            if Role.AFTER_CUBE not in self[node.name] or continues_state:
                self._roles[node.name] |= Role.UPKEEP

    def _only_stored(self, nodes: list[tf.NodeDef]) -> set[str]:
        """The nodes whose values go nowhere but into variables, queues and datasets."""
        users: Mapping[str, list[tf.NodeDef]] = defaultdict(list)
        for node in nodes:
            if node.op not in _READS_NO_VALUES and "Summary" not in node.op:
                for source in data_inputs(node):
                    users[node_name(source)].append(node)

        stored: set[str] = set()
        for node in reversed(nodes):
            role = self[node.name]
            if Role.GRADIENT in role or op_lists.family(node.op) in op_lists.CUBE:
                continue
            uses = users[node.name]
            is_end = Role.AFTER_GRADIENT in role or _STORES.match(node.op)
            if is_end or (uses and all(user.name in stored for user in uses)):
                stored.add(node.name)
        return stored
