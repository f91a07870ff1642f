"""Makes the errors of the rewritten graph those of the user's."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow.compat.v1 as tf

from npu_bridge.engine.backend import host_ops
from npu_bridge.graph import imported
from npu_bridge.graph.nodes import OWN_MARK

T = TypeVar("T")

#: What the passes add to the name of a node, and to that of a function.
_OWN_SUFFIX = re.compile(rf"{OWN_MARK}[\w/]*|_npu_[0-9a-f]{{12}}\b")


def in_users_terms(run: Callable[..., T], *arguments: Any) -> T:
    """Call `run`, and put the user's node names into its errors, which gives them a line."""
    try:
        return run(*arguments)
    except tf.errors.OpError as error:
        if failure := host_ops.failure_behind(error):
            raise failure from None
        message = imported.decoded_in(_OWN_SUFFIX.sub("", error.message))
        if message == error.message:
            raise
        raise type(error)(None, None, message) from None
    except RuntimeError as error:
        raise host_ops.failure_behind(error) or error from None
