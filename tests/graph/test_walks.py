from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.graph.nodes import make_node, node_name
from npu_bridge.graph.walks import inputs_first, needed_by


@st.composite
def graphs(draw):
    nodes = []
    for number in range(draw(st.integers(1, 12))):
        earlier = [f"{mark}n{index}" for index in range(number) for mark in ("", "^")]
        inputs = draw(st.lists(st.sampled_from(earlier), max_size=3)) if earlier else []
        nodes.append(make_node(f"n{number}", "AddN", inputs))
    return nodes


@given(graphs(), st.randoms())
def test_inputs_come_first_and_an_order_that_is_right_stays(nodes, random):
    assert inputs_first(nodes) == nodes
    seen = set()
    for node in inputs_first(random.sample(nodes, len(nodes))):
        assert seen.issuperset(map(node_name, node.input))
        seen.add(node.name)
    assert len(seen) == len(nodes)


def test_a_long_chain_is_no_deep_recursion():
    chain = [make_node(f"n{i}", "Neg", [f"n{i + 1}"]) for i in range(5000)]
    assert inputs_first(chain) == chain[::-1]


def test_a_feed_cuts_off_data_but_not_a_wait():
    edges = {"a": [], "b": ["a"], "uses": ["b"], "waits": ["^b"]}
    nodes = {name: make_node(name, "Op", inputs) for name, inputs in edges.items()}
    assert needed_by(nodes, ["uses"], {"b:0"}) == {"uses"}
    assert needed_by(nodes, ["waits"], {"b:0"}) == {"waits", "b", "a"}
    assert needed_by(nodes, ["waits"], stop=lambda node: node.name == "b") == {"waits"}


def test_a_loop_keeps_its_back_edge():
    loop = [
        make_node("next", "NextIteration", ["body"]),
        make_node("body", "Neg", ["merge"]),
        make_node("merge", "Merge", ["enter", "next"]),
        make_node("enter", "Enter"),
    ]
    assert inputs_first(loop) == loop[::-1]
