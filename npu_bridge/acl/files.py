"""Reads the JSON files that AscendCL's calls are given."""

from __future__ import annotations

import os
from typing import Any

from npu_bridge.acl.status import AclError, Status
from npu_bridge.base.messages import must_be, show
from npu_bridge.options import files


def read_json_object(
    path: str | os.PathLike[str], what: str, unreadable: Status, malformed: Status
) -> dict[str, Any]:
    name = f"{what} {show(os.fspath(path))}"
    if not os.path.isfile(path):
        raise AclError(unreadable, f"{name} does not exist, or is no regular file.")
    try:
        content = files.read_json(path, what)
    except ValueError as error:
        status = unreadable if isinstance(error.__cause__, OSError) else malformed
        raise AclError(status, str(error)) from None
    if not isinstance(content, dict):
        raise AclError(malformed, must_be(name, "a JSON object", content))
    return content
