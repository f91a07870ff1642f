"""``tf.contrib.summary``, the forerunner of version 2's summaries."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import summary_ops_v2 as _ops

SUBMODULES = {"summary": __name__}

SummaryWriter = _ops.SummaryWriter
all_summary_ops = _ops.all_v2_summary_ops
always_record_summaries = _ops.always_record_summaries
create_file_writer = create_summary_file_writer = _ops.create_file_writer
eval_dir = _ops.eval_dir
flush = _ops.legacy_raw_flush
graph = _ops.graph_v1
import_event = _ops.import_event
initialize = _ops.initialize
never_record_summaries = _ops.never_record_summaries
record_summaries_every_n_global_steps = _ops.record_summaries_every_n_global_steps
summary_writer_initializer_op = _ops.summary_writer_initializer_op


def should_record_summaries() -> tf.Tensor:
    """False outside a recording scope, where version 2 says True."""
    return _ops._should_record_summaries_internal(default_state=False)


def _off_by_default(write: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(write)
    def write_if_recording(*args: Any, **kwargs: Any) -> Any:
        with _ops.record_if(should_record_summaries()):
            return write(*args, **kwargs)

    return write_if_recording


audio = _off_by_default(_ops.audio)
generic = _off_by_default(_ops.generic)
histogram = _off_by_default(_ops.histogram)
image = _off_by_default(_ops.image)
scalar = _off_by_default(_ops.scalar)
