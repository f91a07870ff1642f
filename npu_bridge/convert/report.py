"""What a conversion has done, and what it leaves to the user."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field

from npu_bridge.base.messages import count, paragraph

FORMAT_VERSION = 1
NOT_PORTED, CHANGES_RESULTS, NOT_PARSED = "not-ported", "changes-results", "not-parsed"


@dataclass(frozen=True, order=True)
class Item:
    """A place for the user to look at. Its file is relative to the source's folder."""

    file: str
    line: int
    kind: str
    message: str
    remedy: str


@dataclass
class PortReport:
    ported: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)

    def to_json(self, **more: str) -> str:
        items = [dataclasses.asdict(item) for item in sorted(set(self.items))]
        content = {"format_version": FORMAT_VERSION, "ported": self.ported, "items": items}
        return json.dumps(content | more, indent=2)

    def to_text(self) -> str:
        items = sorted(set(self.items))
        blocks = [
            f"{item.file}:{item.line}: {item.kind}\n"
            f"{paragraph(item.message)}\n{paragraph(f'Remedy: {item.remedy}')}\n"
            for item in items
        ]
        done, left = count(len(self.ported), "file"), count(len(items), "place")
        return "\n".join([*blocks, f"Ported {done}, with {left} to look at."])
