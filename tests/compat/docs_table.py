"""Writes the table at the end of docs/patches.md: python -m tests.compat.docs_table"""

import importlib
from pathlib import Path

from npu_bridge.compat import tf2
from npu_bridge.compat.patches import REGISTRY, When

PAGE = Path(__file__).parents[2] / "docs" / "patches.md"
MARKER = "<!-- Generated from here on: python -m tests.compat.docs_table -->\n"


def refreshed(page):
    for name in tf2._PATCHES:
        importlib.import_module(f"npu_bridge.compat.{name}")
    for name in (
        "estimator",
        "training.keras.dropout",
        "eager.device",
        "launch.activation",
        "check.script.frameworks",
        "launch.packages.moxing",
    ):
        importlib.import_module(f"npu_bridge.{name}")
    rows = sorted(REGISTRY, key=lambda patch: patch.target.strip("`*").lower())
    sections = (
        f"\n## {when.value}\n\n| What | Change |\n|---|---|\n"
        + "".join(f"| {row.target} | {row.effect} |\n" for row in rows if row.when is when)
        for when in When
    )
    return page[: page.index(MARKER)] + MARKER + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
