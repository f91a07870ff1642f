"""``npu-bridge toolkit``: writes a folder that stands in for the vendor's toolkit."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from npu_bridge.acl_c.build import BuildError
from npu_bridge.launch import toolkit


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge toolkit",
        description="Write AscendCL's headers and libraries, the tools and set_env.sh to a folder "
        "that is laid out as the vendor's toolkit.",
    )
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder, or one to update")
    folder = parser.parse_args(arguments).folder
    if not folder:
        parser.error("DIR must not be empty")
    try:
        toolkit.write(Path(folder))
    except (BuildError, OSError, ValueError) as error:
        print(f"npu-bridge toolkit: {error}", file=sys.stderr)
        return 1
    script = shlex.quote(str(Path(folder, "set_env.sh").absolute()))
    print(f"The toolkit is written. To use it:\n  source {script}")
    return 0
