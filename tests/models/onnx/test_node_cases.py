"""ONNX's own node tests, for each op that we take: a case passes or is refused, as listed."""

import re
from pathlib import Path

import onnx
import pytest

from npu_bridge.models.onnx.node import FUNCTIONS
from tests.models.onnx import node_cases

OPS = sorted({*FUNCTIONS, "Constant"})
PAGE = Path(__file__).parents[3] / "docs" / "onnx_ops.md"
LINES = Path(__file__).with_name("refused_cases.txt").read_text().splitlines()
REFUSED = dict(line.split(maxsplit=1) for line in LINES if not line.startswith("#"))
#: What a case that passes as exported may be refused for when more of it is fed.
NOT_KNOWN = re.compile("not constant|open size|unknown length")


def cases_of(*op_types):
    """Give the cases that our opsets can express."""
    cases = (case for case in node_cases.all_cases() if case.node.op_type in op_types)
    return list(filter(None, map(node_cases.newest, cases)))


def check(case, forms):
    for form in forms:
        where = f"{case.name} in opset {case.opset}, {form}"
        try:
            reason = node_cases.run(case, form)
        except Exception as error:
            raise AssertionError(where) from error
        if form == "as exported":
            assert reason == REFUSED.get(case.name), where
        elif reason and case.name not in REFUSED:
            assert NOT_KNOWN.search(reason), where


@pytest.mark.long
@pytest.mark.parametrize("op_type", OPS)
def test_every_case_in_every_form(op_type):
    for case in cases_of(op_type):
        check(case, node_cases.FORMS)
        for older in [] if case.name in REFUSED else node_cases.older(case):
            check(older, ["as exported", "open sizes", "all constant"])


def test_a_case_of_each_op_and_the_page_of_ops():
    """One test, since it takes seconds for a process to make ONNX's cases."""
    cases = cases_of(*OPS)
    passing = [case for case in cases if case.name not in REFUSED]
    for case in {case.node.op_type: case for case in passing}.values():
        check(case, ["as exported", "open sizes"])
    for case in cases:
        if case.name in REFUSED:
            check(case, ["as exported"])

    page = PAGE.read_text()
    if f"onnx {onnx.__version__}" in page:  # Other releases have other cases.
        assert set(REFUSED) <= {case.name for case in cases}
        everything = node_cases.all_cases()
        groups = (
            cases,
            [case for case in everything if case.node.op_type in OPS],
            list(filter(node_cases.newest, everything)),
            everything,
        )
        shares = [f"{len(passing)} of {len(g):,} | {len(passing) / len(g):.0%}" for g in groups]
        assert re.findall(r"\d+ of [\d,]+ \| \d+%", page) == shares


def section(title):
    return PAGE.read_text().partition(f"## {title}\n")[2].partition("\n## ")[0]


def test_the_page_lists_the_ops_that_we_take():
    assert sorted(re.findall(r"`([A-Z]\w+)`", section("Ops"))) == OPS


def test_the_page_names_each_listed_refusal():
    rows = section("What is refused").replace("`", "").splitlines()
    for refusal in set(REFUSED.values()):
        op_type, _, reason = refusal.partition(" with ")
        assert any(op_type in re.findall(r"\w+", row) and reason in row for row in rows), refusal
