"""``python -m npu_bridge`` is the ``npu-bridge`` command."""

import sys

from npu_bridge.cli import main

if __name__ == "__main__":
    sys.exit(main())
