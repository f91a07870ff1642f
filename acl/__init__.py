"""AscendCL's import name. Its code is in ``npu_bridge.acl``."""

import sys

from npu_bridge.acl import *  # noqa: F403
from npu_bridge.acl import blas, mdl, media, op, prof, rt, util

# As with ``os.path``, this is what lets ``import acl.rt`` work.
for _module in (blas, mdl, media, op, prof, rt, util):
    sys.modules[_module.__name__.removeprefix("npu_bridge.")] = _module
