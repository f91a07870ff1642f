import json

import pytest

from benchmarks.zoo import ending
from npu_bridge.check.report.findings import Finding, Report


@pytest.mark.parametrize(
    ("found", "outcome"),
    [
        ([], "ended"),
        ([("overflow", "error")], "ended"),
        ([("not-reached", "warning")], "stopped"),
        ([("script-failed", "warning")], "unknown"),
        ([("time-limit", "error")], "FAILED"),
        ([("not-reached", "note"), ("script-failed", "error")], "FAILED"),
    ],
)
def test_only_what_stops_a_script_decides_its_end(found, outcome):
    report = Report([Finding(kind, grade, "message", "remedy") for kind, grade in found])
    assert ending.of_report(json.loads(report.to_json()))[0] == outcome
