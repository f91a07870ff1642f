"""Makes TensorFlow log the lines that 1.15 did, once each, since test scripts count them."""

from __future__ import annotations

import functools
import logging
import sys
from typing import Any

import tensorflow.compat.v1 as tf
from absl import logging as absl_logging

from npu_bridge.compat.installed import is_library
from npu_bridge.compat.patches import When, patch

_NEW_LINES = (
    "Calling checkpoint listeners ",
    "Inference Time : ",
    "`tf.nn.rnn_cell.MultiRNNCell` is deprecated",
)

_absl_log = absl_logging.log


@patch(
    When.TENSORFLOW_1,
    "TensorFlow's logger, `absl.logging.log`",
    "Print the lines of 1.15, once each",
)
def install() -> None:
    # 1.15 made its logger on import, so it has a handler of its own beside any that comes later.
    tf.get_logger().addFilter(_was_logged_by_1_15)
    absl_logging.skip_log_prefix(_log)
    absl_logging.log = functools.wraps(_absl_log)(_log)


def _was_logged_by_1_15(record: logging.LogRecord) -> bool:
    return not (isinstance(record.msg, str) and record.msg.startswith(_NEW_LINES))


def _log(*args: Any, **kwargs: Any) -> None:
    """absl's ``log``, except that a library's message leaves the root logger as it was.

    absl gives the root logger a handler if it has none. Every TensorFlow line would then appear
    twice, and the script's own ``logging.basicConfig`` would do nothing.
    """
    had_no_handler = not logging.root.handlers
    _absl_log(*args, **kwargs)
    if had_no_handler:
        caller = sys._getframe(1)
        while caller.f_globals is vars(absl_logging) and caller.f_back:
            caller = caller.f_back
        if is_library(caller):
            for handler in list(logging.root.handlers):
                logging.root.removeHandler(handler)
