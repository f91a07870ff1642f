"""The contract that `npu_bridge.engine.pipeline` states, as a check of one pass."""

from npu_bridge.engine.pipeline import run_pass
from npu_bridge.graph.nodes import OWN_MARK, node_name, split_input


class BrokenContract(Exception):
    pass


def form(node):
    """What a node computes. Each callback into Python has a token of its own."""
    attrs = {key: value for key, value in node.attr.items() if key != "token"}
    return node.op, list(map(split_input, node.input)), attrs


def checked_pass(name, rewrite, nodes, scope):
    def require(holds, node, rule):
        if not holds:
            raise BrokenContract(f"The pass {name!r} breaks a rule at {node.name}: {rule}")

    def checked(node, scope):
        before = node.SerializeToString(deterministic=True)
        results = rewrite(node, scope)
        names = [result.name for result in results]
        require(node.SerializeToString(deterministic=True) == before, node, "it changes no node")
        require(names.count(node.name) == 1, node, "one node keeps the name")
        for result in results:
            require(
                result.name == node.name or OWN_MARK in result.name, result, "helpers are marked"
            )
            require(
                made.setdefault(result.name, form(result)) == form(result),
                result,
                "one name, one node",
            )
            is_control = [source.startswith("^") for source in result.input]
            require(is_control == sorted(is_control), result, "control inputs come last")
        return results

    made = {}
    results = run_pass(name, checked, nodes, scope)
    for result in results:
        for source in map(node_name, result.input):
            is_known = source in made or scope.prefix + source in scope.inlined.nodes
            require(is_known or OWN_MARK in source, result, f"its input {source} exists")
    return results
