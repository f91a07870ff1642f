"""Which rank this process is, and the groups that it belongs to. It does not import TensorFlow."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from npu_bridge import log
from npu_bridge.base import environment
from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.distributed.rank_assignment import RankAssignment
from npu_bridge.distributed.rank_table import RankEntry, read_rank_table
from npu_bridge.options import job_variables
from npu_bridge.options.rules import is_integer
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE, listed_devices

WORLD = "hccl_world_group"

_groups: dict[str, tuple[int, ...]] = {}


def world_rank() -> int:
    """This process's rank. In a job of one it is 0, whatever ``RANK_ID`` says."""
    size = job_variables.rank_size()
    if size == 1:
        return 0
    given = environment.snapshot()
    rank = stated_rank(given, size)
    if _has_chief(given):
        own = _server(given), _physical(given, _device(given))
        assignment = _assignment(*own, rank, size)
        if rank is None:
            return next(e.rank for e in assignment.entries() if (e.server, e.device_id) == own)
    assert rank is not None
    return rank


def stated_rank(given: Mapping[str, str], size: int) -> int | None:
    """The rank that the variables `given` state. None if it must be assigned at run time."""
    entries = _listed_entries(given, size)
    pod_name = variable("POD_NAME", given)
    rank_id = variable("RANK_ID", given) or variable("DEVICE_INDEX", given)
    in_pod = [entry for entry in entries if entry.pod_name == (pod_name or rank_id)]
    if rank_id.isdecimal() and not (pod_name and in_pod):
        if int(rank_id) >= size:
            raise ValueError(must_be("RANK_ID", f"a rank from 0 to {size - 1}", rank_id))
        return int(rank_id)
    if _has_chief(given):
        # The block of `size` devices around the chief's comes first.
        place = _place(given, _device(given), size)
        rank = place - _number(given, "CM_CHIEF_DEVICE") // size * size
        is_near = _server(given) == variable("CM_CHIEF_IP", given) and 0 <= rank < size
        return rank if is_near else None

    # RANK_ID is unset, or names a pod. The device tells the ranks apart.
    device = variable("DEVICE_ID", given) or variable("ASCEND_DEVICE_ID", given)
    if listed_devices(given):
        logical = _number(given, "DEVICE_ID") if variable("DEVICE_ID", given) else _device(given)
        device = str(
            _physical(given, logical) if _has_table(given) else _place(given, logical, size)
        )
    unnamed = [entry for entry in entries if entry.pod_name is None]
    matches = [entry for entry in in_pod or unnamed if str(entry.device_id) == device]
    if len(in_pod) == 1 or len(matches) == 1:
        return (matches or in_pod)[0].rank
    table = variable("RANK_TABLE_FILE", given)
    rule = f"a rank from 0 to {size - 1}, or a pod_name that has the DEVICE_ID {show(device)}"
    if listed_devices(given):
        rule += f" (its number on the machine, by {VISIBLE_VARIABLE})"
    raise ValueError(
        must_be("RANK_ID", f"{rule} in RANK_TABLE_FILE {show(table)}", pod_name or rank_id)
    )


def _has_chief(given: Mapping[str, str]) -> bool:
    """Whether the ``CM_*`` variables describe the job, because there is no rank table."""
    return bool(variable("CM_WORKER_SIZE", given)) and not _has_table(given)


def _has_table(given: Mapping[str, str]) -> bool:
    return os.path.exists(variable("RANK_TABLE_FILE", given))


def _server(given: Mapping[str, str]) -> str:
    return variable("CM_WORKER_IP", given) or variable("CM_CHIEF_IP", given)


def _device(given: Mapping[str, str]) -> int:
    return _number(
        given, "ASCEND_DEVICE_ID" if variable("ASCEND_DEVICE_ID", given) else "DEVICE_ID"
    )


def _physical(given: Mapping[str, str], device: int) -> int:
    """The machine's number for the process's `device`, which is how a rank table names it."""
    listed = listed_devices(given)
    if listed and device >= len(listed):
        rule = f"from 0 to {len(listed) - 1}, since those of {VISIBLE_VARIABLE} are numbered from 0"
        raise ValueError(must_be("The device of ASCEND_DEVICE_ID or DEVICE_ID", rule, device))
    return listed[device] if listed else device


def _place(given: Mapping[str, str], device: int, size: int) -> int:
    """The number of `device` among the job's devices, where no table lists them.

    Ranks that each see only a part of those have equal logical numbers.
    """
    physical = _physical(given, device)
    return device if len(listed_devices(given)) >= size else physical


def _number(given: Mapping[str, str], name: str) -> int:
    text = variable(name, given) or "0"
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(must_be(name, "an integer >= 0", text))
    return int(text)


@functools.cache
def _assignment(server: str, device: int, rank: int | None, size: int) -> RankAssignment:
    return RankAssignment(server, device, rank, size)


def _entries(size: int) -> list[RankEntry]:
    given = environment.snapshot()
    if size > 1 and _has_chief(given) and variable("CM_WORKER_IP"):
        rank = stated_rank(given, size)
        return _assignment(_server(given), _physical(given, _device(given)), rank, size).entries()
    return _listed_entries(given, size)


def _listed_entries(given: Mapping[str, str], size: int) -> list[RankEntry]:
    """The rank table's entries. Without a table, the ranks are the devices of one server."""
    path = variable("RANK_TABLE_FILE", given) if size > 1 else ""
    if path and not os.path.exists(path):
        log.warn_once(f"RANK_TABLE_FILE {show(path)} does not exist, and is ignored.")
    elif path:
        return _read_once(os.path.abspath(path), size, os.stat(path).st_mtime_ns)
    return [RankEntry(rank, "", rank, None) for rank in range(size)]


@functools.cache
def _read_once(path: str, size: int, version: int) -> list[RankEntry]:
    return read_rank_table(path, size)


def _local_members(group: str) -> list[int]:
    entries = _entries(job_variables.rank_size())
    server = entries[world_rank()].server
    return [rank for rank in members(group) if entries[rank].server == server]


def members(group: str) -> tuple[int, ...]:
    """The world ranks of `group`, in the order of their ranks within it."""
    if group == WORLD:
        return tuple(range(job_variables.rank_size()))
    if not isinstance(group, str) or group not in _groups:
        hint = suggestion(str(group), [WORLD, *_groups])
        raise ValueError(must_be("group", f"{show(WORLD)} or made by create_group", group) + hint)
    return _groups[group]


def get_rank_size(group: str = WORLD) -> int:
    return len(members(group))


def get_rank_id(group: str = WORLD) -> int:
    return get_group_rank_from_world_rank(world_rank(), group)


def get_local_rank_size(group: str = WORLD) -> int:
    """How many ranks of `group` are on this server, by the rank table."""
    return len(_local_members(group))


def get_local_rank_id(group: str = WORLD) -> int:
    """This process's index among the ranks of `group` on this server."""
    get_rank_id(group)  # Checks that it is one of them.
    return _local_members(group).index(world_rank())


def ranks_per_server() -> Counter[str]:
    return Counter(entry.server for entry in _entries(job_variables.rank_size()))


def create_group(group: str, rank_num: int, rank_ids: Sequence[int]) -> None:
    """Name a subset of the ranks, for the `group` argument of collectives."""
    if not isinstance(group, str) or not group or group == WORLD:
        raise ValueError(must_be("group", f"a name other than {show(WORLD)}", group))
    ranks = tuple(check_rank("Each of rank_ids", rank, WORLD) for rank in rank_ids)
    if not ranks or len(set(ranks)) != len(ranks):
        raise ValueError(must_be("rank_ids", "one or more distinct ranks", rank_ids))
    if rank_num != len(ranks):
        raise ValueError(must_be("rank_num", f"the length of rank_ids, {len(ranks)}", rank_num))
    if _groups.setdefault(group, ranks) != ranks:
        raise ValueError(
            f"The group {show(group)} exists already, with the ranks {list(_groups[group])}. "
            f"Received: {list(ranks)}"
        )


def destroy_group(group: str) -> None:
    if group == WORLD:
        raise ValueError(must_be("group", "made by create_group", group))
    members(group)
    del _groups[group]


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    return members(group)[check_rank("group_rank_id", group_rank_id, group)]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    ranks = members(group)
    if world_rank_id not in ranks:
        rule = f"one of the ranks of {show(group)}, {list(ranks)}"
        raise ValueError(must_be("world_rank_id", rule, world_rank_id))
    return ranks.index(world_rank_id)


def check_rank(argument: str, rank: int, group: str) -> int:
    """Give `rank` as an int, if `group` has such a rank."""
    size = get_rank_size(group)
    if not is_integer(rank) or not 0 <= rank < size:
        raise ValueError(must_be(argument, f"a rank from 0 to {size - 1}", rank))
    return int(rank)
