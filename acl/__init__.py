"""AscendCL's import name. Its code is in ``npu_bridge.acl``."""

import sys

from npu_bridge.acl import *  # noqa: F403
from npu_bridge.acl import mdl, media, op, rt, util

# As with ``os.path``, this is what lets ``import acl.rt`` work.
sys.modules.update(
    {"acl.mdl": mdl, "acl.media": media, "acl.op": op, "acl.rt": rt, "acl.util": util}
)
