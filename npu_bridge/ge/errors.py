"""The two statuses, and the one error that this package's calls raise."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

from npu_bridge import runtime

SUCCESS = 0
FAILED = 0xFFFFFFFF


class GeError(RuntimeError):
    """A call has failed. Its text is the cause."""

    status = FAILED


@contextmanager
def as_ge_error() -> Iterator[None]:
    """Turn the lower layers' errors into `GeError`, in a ``with`` block or as a decorator."""
    try:
        yield
    except (ValueError, TypeError, OSError, runtime.DeviceError, tf.errors.OpError) as error:
        raise GeError(getattr(error, "message", None) or str(error)) from error
