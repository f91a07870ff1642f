"""Control of Python's collector of cycles."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Collect nothing meanwhile. During TensorFlow's import it would only find what stays alive."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This makes all objects old, without a look at any.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
