"""Reads a project's settings from ``[tool.npu-bridge.check]`` in ``pyproject.toml``."""

from __future__ import annotations

import dataclasses
import fnmatch
import numbers
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.base.messages import brief, must_be, show, suggestion
from npu_bridge.check.report.findings import CRASH, ERROR, GRADES, Finding, Report
from npu_bridge.check.report.kinds import KINDS
from npu_bridge.launch.ranks import MAX_RANKS
from npu_bridge.options.rules import is_integer
from npu_bridge.runtime import Chip, chip_named

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MOST_BYTES = 1024**2


class Ignore(NamedTuple):
    kind: str
    #: A pattern for the op's name, with the shell's wildcards. None matches every op.
    op: str | None = None

    def covers(self, finding: Finding) -> bool:
        has_op = self.op is None or fnmatch.fnmatchcase(finding.op or "", self.op)
        return finding.kind == self.kind and has_op


@dataclass(frozen=True)
class ProjectSettings:
    steps: int = 10
    ranks: int | None = None
    fail_on: str = ERROR
    #: In seconds.
    time_limit: float | None = None
    ignore: tuple[Ignore, ...] = ()
    #: The name of a chip, or of two with a comma between them.
    soc: str | None = None

    def __post_init__(self) -> None:
        if not is_integer(self.steps) or self.steps < 1:
            raise ValueError(must_be("steps", "an integer >= 1", self.steps))
        if self.ranks is not None and not (is_integer(self.ranks) and 1 <= self.ranks <= MAX_RANKS):
            raise ValueError(must_be("ranks", f"an integer from 1 to {MAX_RANKS}", self.ranks))
        if self.fail_on not in GRADES:
            raise ValueError(must_be("fail-on", f"one of {', '.join(GRADES)}", self.fail_on))
        limit = self.time_limit
        is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool)
        if limit is not None and not (is_number and limit > 0):
            raise ValueError(must_be("time-limit", "a number of seconds above 0", limit))
        self.chips()

    def chips(self) -> list[Chip]:
        names = [] if self.soc is None else str(self.soc).split(",")
        chips = [chip_named(name, "soc") for name in names]
        if len(chips) > 2 or len(set(chips)) < len(chips):
            raise ValueError(must_be("soc", "one chip, or two different ones as in A,B", self.soc))
        return chips

    @classmethod
    def of_project(cls) -> ProjectSettings:
        """Read the nearest ``pyproject.toml``, in the working folder or above it."""
        candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
        if (file := next(filter(Path.is_file, candidates), None)) is None:
            return cls()
        try:
            if file.stat().st_size > _MOST_BYTES:
                raise ValueError(f"It may have at most {_MOST_BYTES:,} bytes.")
            tools = _table("tool", tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}))
            ours = _table("tool.npu-bridge", tools.get("npu-bridge", {}), ["check"])
            known = [field.name.replace("_", "-") for field in dataclasses.fields(cls)]
            table = _table("tool.npu-bridge.check", ours.get("check", {}), known)
            ignore = table.pop("ignore", [])
            if not isinstance(ignore, list):
                raise ValueError(must_be("ignore", "a list", ignore))
            soc = table.pop("soc", None)
            soc = ",".join(map(str, soc)) if isinstance(soc, list) else soc
            values = {key.replace("-", "_"): _normalized(value) for key, value in table.items()}
            return cls(**values, soc=soc, ignore=tuple(map(_ignore, ignore)))
        except (ValueError, OSError, RecursionError) as error:
            raise ValueError(f"{file}: {brief(error)}") from None

    def given(self, **values: Any) -> ProjectSettings:
        """Return a copy in which each of `values` that is not None replaces its setting."""
        return dataclasses.replace(self, **{k: v for k, v in values.items() if v is not None})

    def applied_to(self, report: Report) -> Report:
        """Return `report` with the findings that `ignore` covers moved to ``ignored``."""
        ignored = [f for f in report.findings if any(rule.covers(f) for rule in self.ignore)]
        kept = [finding for finding in report.findings if finding not in ignored]
        return dataclasses.replace(report, findings=kept, ignored=ignored)


def _normalized(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _table(name: str, value: Any, keys: list[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(must_be(name, "a table", value))
    table = {_normalized(key): entry for key, entry in value.items()}
    for key in table:
        if keys and key not in keys:
            raise ValueError(f"{name} has no key {show(key)}.{suggestion(key, keys)}")
    return table


def _ignore(entry: Any) -> Ignore:
    entry = {"kind": entry} if isinstance(entry, str) else entry
    table = _table("An entry of ignore", entry, ["kind", "op"])
    kind, op = _normalized(table.get("kind")), table.get("op")
    kinds = [known for known in KINDS if known != CRASH]
    if kind not in kinds:
        raise ValueError(must_be("kind", "a kind of finding", kind) + suggestion(str(kind), kinds))
    if op is not None and not isinstance(op, str):
        raise ValueError(must_be("op", "an op's name, or a pattern for one", op))
    return Ignore(kind, op and op.strip())
