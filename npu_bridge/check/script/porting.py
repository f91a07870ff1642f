"""Reports the steps of a port that a script may omit here, but not on a card."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.report.protocol import TO_PORT
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.training.estimator import NPUEstimator


def of_session(config: tf.ConfigProto, has_import: bool) -> Iterator[Finding]:
    """Yield the findings for a session that is being opened on the device."""
    if not has_import:
        yield Finding(
            "no-import",
            WARNING,
            "The script never imports npu_bridge. On a card only that import loads the adapter, "
            "and without it the NpuOptimizer entry does nothing.",
            "Add: from npu_bridge.npu_init import *",
            locations.line_naming("NpuOptimizer"),
        )
    rewrites = config.graph_options.rewrite_options
    if rewrites.remapping != rewrites.OFF and not _is_opened_by_npu_estimator():
        yield Finding(
            "remapping",
            WARNING,
            "The session leaves remapping on, which fuses ops into ones that a card lacks.",
            "Set config.graph_options.rewrite_options.remapping = RewriterConfig.OFF, or pass the "
            "config through npu_config_proto.",
            locations.line_naming("NpuOptimizer"),
        )


def training_on_host(line: SourceLine | None) -> Finding:
    message = "The script trains in a session that is not on the device, so that is unchecked."
    return Finding("no-device", ERROR, message, TO_PORT, line)


def _is_opened_by_npu_estimator() -> bool:
    """Whether an `NPUEstimator` is on the stack. The script does not write its config."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    methods = (frame for frame in frames if frame.f_code.co_varnames[:1] == ("self",))
    return any(issubclass(type(frame.f_locals.get("self")), NPUEstimator) for frame in methods)
