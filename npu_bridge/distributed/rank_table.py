"""Reads the three forms of rank table. Their addresses are never used."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from npu_bridge.base.messages import must_be, show
from npu_bridge.options.files import read_json, with_lower_keys
from npu_bridge.options.rules import is_integer


class RankEntry(NamedTuple):
    """Where one rank runs."""

    rank: int
    server: str
    device_id: int
    pod_name: str | None
    #: As the table spells it. It is only ever read as text.
    device_ip: str = ""


class _JsonObject:
    """A JSON object in the table, with its path for error messages."""

    def __init__(self, content: Any, file: str, path: str = "") -> None:
        self._file, self._path = file, path
        what = f"{path.rstrip('.')} in {file}" if path else file
        if not isinstance(content, dict):
            raise ValueError(must_be(what, "a JSON object", content))
        self._fields = with_lower_keys(content, what)

    def __contains__(self, field: str) -> bool:
        return field in self._fields

    def refuse(self, field: str, rule: str) -> ValueError:
        where = f"{self._path}{field} in {self._file}"
        return ValueError(must_be(where, rule, self._fields.get(field)))

    def text(self, field: str) -> str:
        return str(self._fields.get(field, "")).strip()

    def number(self, field: str) -> int:
        value = self._fields.get(field)
        is_number = is_integer(value) or isinstance(value, str)
        if not (is_number and re.fullmatch(r"[0-9]{1,9}", self.text(field))):
            raise self.refuse(field, "an integer >= 0, as a number or as text")
        return int(self.text(field))

    def parts(self, field: str) -> list[_JsonObject]:
        items = self._fields.get(field)
        if not isinstance(items, list) or not items:
            raise self.refuse(field, "a list that is not empty")
        return [
            _JsonObject(item, self._file, f"{self._path}{field}[{i}].")
            for i, item in enumerate(items)
        ]

    def check_count(self, field: str, count: int, of: str) -> None:
        if field in self and self.number(field) != count:
            raise self.refuse(field, f"the number of {of} listed, {count}")


def read_rank_table(path: str, rank_size: int | None) -> list[RankEntry]:
    """Return the table's entries in the order of their ranks. A `rank_size` of None allows any."""
    file = f"RANK_TABLE_FILE {show(path)}"
    table = _JsonObject(read_json(path, "RANK_TABLE_FILE"), file)
    field = "group_list" if "group_list" in table else "server_list"
    listed = list(_grouped(table) if field == "group_list" else _by_server(table))
    rank_size = rank_size or len(listed)
    if len(listed) != rank_size:
        raise ValueError(
            f"{field} in {file} has {len(listed)} devices, but RANK_SIZE is {rank_size}."
        )

    entries: dict[int, RankEntry] = {}
    for position, (holder, host, device) in enumerate(listed):
        rank = holder.number("rank_id") if "rank_id" in holder else position
        if rank in entries:
            raise holder.refuse("rank_id", "a rank that is not repeated")
        if rank >= rank_size:
            raise holder.refuse("rank_id", f"below RANK_SIZE, {rank_size}")
        pod_name = host.text("pod_name") or None
        server, device_id = host.text("server_id"), device.number("device_id")
        entries[rank] = RankEntry(rank, server, device_id, pod_name, device.text("device_ip"))
    return sorted(entries.values())


def _by_server(table: _JsonObject) -> Iterator[tuple[_JsonObject, _JsonObject, _JsonObject]]:
    """Yield, for each device, the objects that hold its rank, its server's name and its id."""
    servers = table.parts("server_list")
    table.check_count("server_count", len(servers), "servers")
    for server in servers:
        for device in server.parts("device"):
            yield device, server, device


def _grouped(table: _JsonObject) -> Iterator[tuple[_JsonObject, _JsonObject, _JsonObject]]:
    for group in table.parts("group_list"):
        instances = group.parts("instance_list")
        devices = [(instance, d) for instance in instances for d in instance.parts("devices")]
        group.check_count("instance_count", len(instances), "instances")
        for field in ("device_num", "device_count"):
            group.check_count(field, len(devices), "devices")
        for instance, device in devices:
            yield instance, instance, device
