"""Reads from the report of ``npu-bridge check`` whether a script reached its end."""

from __future__ import annotations

from typing import Any

#: A finding's kind and grade: what it says of the end. The first that a report has decides.
_OUTCOMES = {
    **{(kind, "error"): "FAILED" for kind in ("script-failed", "bad-option", "time-limit")},
    ("check-crashed", "error"): "unknown",
    # These failures came after a cut, and may follow from it.
    **{("script-failed", grade): "unknown" for grade in ("warning", "note")},
    # A hand-written loop has more steps than were allowed.
    **{("not-reached", grade): "stopped" for grade in ("warning", "note")},
}


def of_report(report: dict[str, Any]) -> tuple[str, str]:
    """The outcome, and its reason. What is found about a card does not count."""
    for key, outcome in _OUTCOMES.items():
        for finding in report["findings"]:
            if (finding["kind"], finding["grade"]) == key:
                place = f"{finding['file']}:{finding['line']}: " if finding["file"] else ""
                return outcome, place + finding["message"]
    return "ended", ", ".join(report["phases"])
