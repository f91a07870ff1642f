"""A rank table that works here, where no address is dialled, and that a card cannot start from."""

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
from npu_bridge.check.rules.rule import Rule, Subject
from npu_bridge.distributed.rank_table import RankEntry, read_rank_table
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.options import files, job_variables

_VARIABLE = "RANK_TABLE_FILE"
_PLACEHOLDER = re.compile(r"[{}<>$%*]|\bx+\b|\b(?:not.?set|todo|your)", re.IGNORECASE)


class RankTable(Rule):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        if path := environment.variable(_VARIABLE):
            self.found += _faults(path, job_variables.rank_size())


def _faults(path: str, size: int) -> Iterator[Finding]:
    if size == 1 and not os.path.exists(path):  # Launch scripts name a table whatever the size.
        return
    grade = ERROR if size > 1 else WARNING
    try:
        seats = read_rank_table(path, size if size > 1 else None)
    except ValueError as error:
        yield Finding("rank-table", grade, str(error), "Correct the path or the file.")
        return
    for field, bad, rule, remedy in (
        ("device_ip", _bad_addresses(seats), "a card's own address", "that hccn.conf lists"),
        (
            "server_id",
            [s.server for s in seats if _PLACEHOLDER.search(s.server)],
            "a server",
            "of each server",
        ),
    ):
        if bad:
            message = (
                f"{_VARIABLE} has {field} {show(bad[0])}, which does not name {rule}. It is so for "
                f"{count(len(bad), 'rank')} of {len(seats)}."
            )
            remedy = f"Fill in the addresses {remedy}."
            yield Finding("rank-table", grade, message, remedy, _place(path, field, bad[0]))


def _bad_addresses(seats: list[RankEntry]) -> list[str]:
    uses = Counter((seat.server, seat.device_ip) for seat in seats)
    is_one_server = len({seat.server for seat in seats}) == 1

    def is_bad(seat: RankEntry) -> bool:
        if not seat.device_ip:  # Within one server, the cards need no network.
            return not is_one_server
        try:
            address = ipaddress.ip_address(seat.device_ip)
        except ValueError:
            return True
        is_shared = uses[seat.server, seat.device_ip] > 1
        return not is_one_server and (address.is_unspecified or address.is_loopback or is_shared)

    return [seat.device_ip for seat in seats if is_bad(seat)]


def _place(path: str, field: str, value: str) -> SourceLine:
    lines = enumerate(files.read_text(path, _VARIABLE).splitlines(), 1)
    quoted = json.dumps(value)[1:-1]
    number = next((n for n, line in lines if field in line.lower() and quoted in line), 1)
    return SourceLine(os.path.abspath(path), number)
