"""Writes a report as JUnit XML, and as SARIF 2.1.0 as GitHub's code scanning reads it."""

from __future__ import annotations

import json
import os
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import npu_bridge
from npu_bridge.base.environment import variable
from npu_bridge.check.report.findings import CRASH, Finding, Report, describe
from npu_bridge.check.report.kinds import KINDS

_TOOL = "npu-bridge check"
_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(report: Report, command: str, level: str, seconds: float) -> str:
    """Return XML with a case for the run and one for each finding. `level` or worse fails."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_TOOL, time=f"{seconds:.3f}")

    def case(name: str, outcome: str, text: str, **details: str) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=command, name=name)
        ElementTree.SubElement(element, outcome, details).text = text

    case("run", "system-out", report.to_text().rpartition("\n\n")[2])
    for finding in [*report.worst_first(), *report.ignored]:
        parts = (finding.kind, finding.op, finding.source_line, finding.only_on)
        name = " ".join(str(part) for part in parts if part)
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


def sarif(report: Report, words: list[str]) -> str:
    """Return SARIF for the command `words`. GitHub would alert on ignored findings: omit them."""
    folder = Path.cwd()
    root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
    files = [Path(os.path.realpath(file)) for file in _entry_files(words) if os.path.isfile(file)]
    entry = min(files, key=lambda file: not file.is_relative_to(root), default=folder / words[0])
    findings = report.worst_first()
    rules = {finding.kind: _rule(finding.kind) for finding in findings}
    driver = {"name": _TOOL, "version": npu_bridge.__version__, "rules": list(rules.values())}
    run = {
        "tool": {"driver": driver},
        "properties": {"chips": report.chips, "changes": report.changes},
        "invocations": [{"executionSuccessful": CRASH not in rules}],
        "results": [_result(finding, root, entry) for finding in findings],
    }
    log = {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _entry_files(words: list[str]) -> Iterator[str]:
    """Yield the files that may be a command's entry point, the likeliest first."""
    if "-c" in words[:2]:  # The words of a shell's command.
        words = " ".join(words).split()
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m":
            for folder in ("", *variable("PYTHONPATH").split(os.pathsep)):
                module = os.path.join(folder, *word.split("."))
                yield from (f"{module}.py", f"{module}/__main__.py")
        elif not os.path.basename(word).startswith("python") or word.endswith((".py", ".sh")):
            yield from (word, f"{word}/__main__.py")
    yield "pyproject.toml"


def _rule(kind: str) -> dict[str, Any]:
    title, source = KINDS[kind]
    description = f"{title}. Source: {source}."
    return {
        "id": kind,
        "shortDescription": {"text": title},
        "fullDescription": {"text": description},
        "help": {"text": f"{description} Each alert gives its remedy."},
    }


def _result(finding: Finding, root: Path, entry: Path) -> dict[str, Any]:
    """Return a finding's SARIF result, located in the repository, as GitHub requires."""
    text = f"{finding.message} Remedy: {finding.remedy}"
    text = f"Only on the {finding.only_on}: {text}" if finding.only_on else text
    file, line = Path(os.path.realpath(finding.file or entry)), finding.line or 1
    if finding.file and not file.is_relative_to(root) and entry.is_relative_to(root):
        text, file, line = f"{finding.source_line}: {text}", entry, 1
    is_inside = file.is_relative_to(root)
    uri = urllib.parse.quote(bytes(file.relative_to(root))) if is_inside else file.as_uri()
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
    return {
        "ruleId": finding.kind,
        "level": finding.grade,
        # In SARIF, a bracket could start a link.
        "message": {"text": re.sub(r"\[(?=[^]]*\]\()", r"\\[", text)},
        "locations": [{"physicalLocation": location}],
    }
