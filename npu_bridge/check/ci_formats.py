"""A report as JUnit's XML and as SARIF 2.1.0, which CI services show."""

from __future__ import annotations

import json
import re
import urllib.parse
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import npu_bridge
from npu_bridge.check.findings import CRASH, Finding, Report, describe
from npu_bridge.check.sources import SOURCES

_TOOL = "npu-bridge check"
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(report: Report, command: str, level: str, seconds: float) -> str:
    """A case for the run, and one for each finding. Those of `level` or worse fail."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_TOOL, time=f"{seconds:.3f}")

    def case(name: str, outcome: str, text: str, **details: str) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=command, name=name)
        ElementTree.SubElement(element, outcome, details).text = text

    case("run", "system-out", report.to_text().rpartition("\n\n")[2])
    for finding in [*report.worst_first(), *report.ignored]:
        name = " ".join(str(part) for part in (finding.kind, finding.op, finding.place) if part)
        if finding in report.ignored:
            case(name, "skipped", describe(finding))
        elif finding in report.failures(level):
            outcome = "error" if finding.kind == CRASH else "failure"
            case(name, outcome, describe(finding), message=finding.message, type=finding.kind)
        else:
            case(name, "system-out", describe(finding))
    suite.set("tests", str(len(suite)))
    for total, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{outcome}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def sarif(report: Report, script: Path | None) -> str:
    """A finding without a line is put on the first of `script`, since viewers demand a place."""
    findings = [*report.worst_first(), *report.ignored]
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    rules = [{"id": kind, "help": {"text": f"Source: {SOURCES[kind]}."}} for kind in kinds]
    run = {
        "tool": {"driver": {"name": _TOOL, "version": npu_bridge.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": CRASH not in kinds}],
        "results": [_result(finding, finding in report.ignored, script) for finding in findings],
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding, is_ignored: bool, script: Path | None) -> dict[str, Any]:
    text = f"{finding.message} Remedy: {finding.remedy}"
    result: dict[str, Any] = {
        "ruleId": finding.kind,
        "level": finding.grade,
        # In SARIF, a bracket could start a link.
        "message": {"text": re.sub(r"\[(?=[^]]*\]\()", r"\\[", text)},
    }
    if file := finding.file or script:
        place = {"artifactLocation": {"uri": _uri(Path(file).absolute())}}
        result["locations"] = [
            {"physicalLocation": place | {"region": {"startLine": finding.line or 1}}}
        ]
    if is_ignored:
        result["suppressions"] = [{"kind": "external"}]
    return result


def _uri(file: Path) -> str:
    if not file.is_relative_to(Path.cwd()):
        return file.as_uri()
    return urllib.parse.quote(bytes(file.relative_to(Path.cwd())))
