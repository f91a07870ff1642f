"""Python imports this before a script's first line, when the launcher has put it on PYTHONPATH.

Any interpreter that a shell script starts may read it, so it keeps to syntax that all accept.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

_prefix = os.environ.get("NPU_BRIDGE_PREFIX")
if _prefix and os.path.realpath(_prefix) == os.path.realpath(sys.prefix):
    try:
        from npu_bridge.launch import activation

        activation.prepare()
    except Exception:  # Python would go on, and run the script without the launcher or the check.
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)

# This file hides the installation's own sitecustomize, if there is one.
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as _error:
    sys.modules[__name__] = _this
    if getattr(_error, "name", __name__) != __name__:
        raise
