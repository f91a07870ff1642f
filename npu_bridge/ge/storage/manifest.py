"""``graphs.json``: what the files of a folder are, and how their graphs are run."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any, TypedDict, get_origin, get_type_hints

from npu_bridge.base.files import write_json
from npu_bridge.base.messages import show
from npu_bridge.ge.storage.folder import MANIFEST, committed
from npu_bridge.options import files

FORMAT_VERSION = 1
#: On each node that does not float, the four numbers of its `Shard`.
SHARD_TAG = "_npu_place"
GRAPH_SUFFIX, WEIGHTS_SUFFIX = ".pb", ".weights.npz"
_FILE_NAME = re.compile(r"\w[\w.+-]*(\.pb|\.weights\.npz)")


class Record(TypedDict):
    """One original graph."""

    id: int
    name: str
    #: Graphs of one save share their variables.
    save: int
    inputs: list[dict[str, Any]]
    outputs: list[str]
    targets: list[str]
    layout: dict[str, Any]
    precision_mode: str | None
    #: The SHA-256 of each of its files.
    files: dict[str, str]


#: The class of each field, for `isinstance`.
_TYPES = {
    key: get_origin(hint) if get_origin(hint) in (list, dict) else hint
    for key, hint in get_type_hints(Record).items()
}


def read_manifest(folder: Path) -> list[Record]:
    path = committed(folder, MANIFEST)
    content = files.read_json(path, "The manifest")
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"The manifest {show(str(path))} must have format_version {FORMAT_VERSION}. Received: "
            f"{show(version)}. A higher one needs a newer npu_bridge."
        )
    records = content.get("graphs")
    if not (isinstance(records, list) and all(map(_is_record, records))):
        raise ValueError(
            f"The manifest {show(str(path))} is damaged: each graph needs {list(_TYPES)}."
        )
    for record in records:
        if not all(map(_FILE_NAME.fullmatch, record["files"])):
            raise ValueError(f"The manifest {show(str(path))} names a file that is not a graph's.")
    return records


def _is_record(record: Any) -> bool:
    is_object = isinstance(record, dict)
    return is_object and all(isinstance(record.get(k, ...), kind) for k, kind in _TYPES.items())


def write_manifest(folder: Path, records: list[Record]) -> None:
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "graphs": records})


def digest(path: Path) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum.update(block)
    return checksum.hexdigest()
