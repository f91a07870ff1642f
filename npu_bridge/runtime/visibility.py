"""Reads ``ASCEND_RT_VISIBLE_DEVICES``, which leaves a process some of the machine's devices.

The machine numbers its devices physically. A process numbers those that it sees logically, from 0.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from npu_bridge.base import environment
from npu_bridge.base.messages import must_be
from npu_bridge.runtime.errors import ConfigurationError

VISIBLE_VARIABLE = "ASCEND_RT_VISIBLE_DEVICES"


def listed_devices(given: Mapping[str, str] | None = None) -> tuple[int, ...]:
    """Return the physical numbers that the variable lists, or none if it is unset or blank."""
    text = environment.variable(VISIBLE_VARIABLE, given)
    # A shell loop that builds the list often leaves a comma at its end.
    words = [word.strip() for word in text.removesuffix(",").split(",")] if text else []
    if not all(re.fullmatch("[0-9]{1,9}", word) for word in words):
        rule = "numbers of devices with commas between them, such as '0,1'"
        raise ConfigurationError(must_be(VISIBLE_VARIABLE, rule, text))
    return tuple(map(int, words))
