"""Reports a rank table that a card cannot start from. The emulator never dials its addresses."""

from __future__ import annotations

import ipaddress
import json
import os
import re
from collections import Counter
from collections.abc import Iterator

from npu_bridge.base import environment
from npu_bridge.base.messages import count, show
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.rule import CheckedSession, Rule
from npu_bridge.distributed.rank_table import RankEntry, read_rank_table
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.options import files, job_variables

_VARIABLE = "RANK_TABLE_FILE"
_PLACEHOLDER = re.compile(r"[{}<>$%*]|\bx+\b|\b(?:not.?set|todo|your)", re.IGNORECASE)


class RankTable(Rule):
    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        if path := environment.variable(_VARIABLE):
            self.found += _faults(path, job_variables.rank_size())


def _faults(path: str, size: int) -> Iterator[Finding]:
    if size == 1 and not os.path.exists(path):  # Launch scripts name a table whatever the size.
        return
    grade = ERROR if size > 1 else WARNING
    try:
        entries = read_rank_table(path, size if size > 1 else None)
    except ValueError as error:
        yield Finding("rank-table", grade, str(error), "Correct the path or the file.")
        return
    bad_servers = [entry.server for entry in entries if _PLACEHOLDER.search(entry.server)]
    for field, bad, rule, remedy in (
        ("device_ip", _bad_addresses(entries), "a card's own address", "that hccn.conf lists"),
        ("server_id", bad_servers, "a server", "of each server"),
    ):
        if bad:
            message = (
                f"{_VARIABLE} has {field} {show(bad[0])}, which does not name {rule}. It is so for "
                f"{count(len(bad), 'rank')} of {len(entries)}."
            )
            remedy = f"Fill in the addresses {remedy}."
            yield Finding("rank-table", grade, message, remedy, _line_of(path, field, bad[0]))


def _bad_addresses(entries: list[RankEntry]) -> list[str]:
    uses = Counter((entry.server, entry.device_ip) for entry in entries)
    is_one_server = len({entry.server for entry in entries}) == 1

    def is_bad(entry: RankEntry) -> bool:
        if not entry.device_ip:  # Within one server, the cards need no network.
            return not is_one_server
        try:
            address = ipaddress.ip_address(entry.device_ip)
        except ValueError:
            return True
        is_shared = uses[entry.server, entry.device_ip] > 1
        return not is_one_server and (address.is_unspecified or address.is_loopback or is_shared)

    return [entry.device_ip for entry in entries if is_bad(entry)]


def _line_of(path: str, field: str, value: str) -> SourceLine:
    lines = enumerate(files.read_text(path, _VARIABLE).splitlines(), 1)
    quoted = json.dumps(value)[1:-1]
    number = next((n for n, line in lines if field in line.lower() and quoted in line), 1)
    return SourceLine(os.path.abspath(path), number)
