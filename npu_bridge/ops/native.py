"""The library of C++ kernels: whether it loaded, and which CPU variant it runs.

It is loaded on first use. Where it is missing, the ops fall back to standard TensorFlow ops.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base import environment
from npu_bridge.base.messages import show
from npu_bridge.runtime import overflow

__all__ = ["available", "set_variant", "unavailable_reason", "variant", "variants"]

_FOLDER = Path(__file__).with_name("kernels")
_LIBRARY = "libkernels.so"
_VARIANT_VARIABLE = "NPU_BRIDGE_CPU_VARIANT"
#: Subnormal inputs and results are zero, as on the threads of TensorFlow's pools.
FLUSHED = 3
_VARIANTS = ("portable", "avx2", "avx512")  # CpuVariant in kernels/cpu_variant.h


class _KernelLibrary(NamedTuple):
    #: TensorFlow's generated wrappers of the ops.
    ops: Any
    functions: ctypes.CDLL


def available() -> bool:
    """Whether the native kernels were built and have loaded."""
    return unavailable_reason() is None


def unavailable_reason() -> str | None:
    """Why the native kernels are missing, or None if they are not."""
    library = _load()
    return library if isinstance(library, str) else None


def variants() -> tuple[str, ...]:
    """The variants that this CPU can run, slowest first. Empty without the native kernels."""
    return _VARIANTS[: _functions().npu_bridge_best_variant() + 1] if available() else ()


def variant() -> str | None:
    """The variant in use, or None without the native kernels."""
    return _VARIANTS[_functions().npu_bridge_active_variant()] if available() else None


def set_variant(name: str) -> None:
    """Make every kernel in the process use one of `variants()`, as NPU_BRIDGE_CPU_VARIANT does.

    Raises:
        ValueError: This CPU has no such variant.
        RuntimeError: The native kernels are missing.
    """
    if reason := unavailable_reason():
        raise RuntimeError(f"There is no variant to choose without the native kernels: {reason}")
    _set_variant(_functions(), name, "name")


def limit_threads(count: int) -> int:
    """Cap the threads of each op that this thread runs, and return the previous cap."""
    return _functions().npu_bridge_limit_threads(count) if available() else count


def subnormal_switch() -> Callable[[int], int]:
    """Return the function that sets how the calling thread treats subnormal numbers.

    It takes `FLUSHED` or an earlier setting, and returns the setting that it replaces.
    """
    return _functions().npu_bridge_swap_subnormal_state


def ops_or_warn() -> Any | None:
    """Return the ops' generated wrappers. Without the library, warn once and return None."""
    library = _load()
    if isinstance(library, _KernelLibrary):
        return library.ops
    log.warn_once(
        f"Using standard TensorFlow ops, which are slower, in place of the native kernels: "
        f"{library}. To build them, reinstall npu_bridge with g++ on the PATH and pip's "
        f"--no-cache-dir."
    )
    return None


def _functions() -> ctypes.CDLL:
    library = _load()
    assert isinstance(library, _KernelLibrary)
    return library.functions


def _set_variant(functions: ctypes.CDLL, name: str, argument: str) -> None:
    usable = _VARIANTS[: functions.npu_bridge_best_variant() + 1]
    if name not in usable:
        raise ValueError(
            f"{argument} must be one of {', '.join(usable)} on this CPU, got {show(name)}"
        )
    functions.npu_bridge_set_variant(usable.index(name))


@functools.cache
def _load() -> _KernelLibrary | str:
    """The library, or the reason why there is none."""
    problem = _build_problem()
    if problem is not None:
        return problem
    path = str(_FOLDER / _LIBRARY)
    try:
        # These functions are brief, so they keep the GIL: taking it back can cost far more.
        library = _KernelLibrary(tf.load_op_library(path), ctypes.PyDLL(path))
        tell = library.functions.npu_bridge_set_overflow_gives_inf
        overflow.follow(lambda gives_inf: tell(-1 if gives_inf is None else int(gives_inf)))
    except (tf.errors.OpError, OSError, AttributeError) as error:
        return f"the library did not load ({error})"
    if forced := environment.variable(_VARIANT_VARIABLE).lower():
        _set_variant(library.functions, forced, _VARIANT_VARIABLE)
    return library


def _build_problem() -> str | None:
    """Check setup.py's record of the build, and return any reason not to load the library."""
    try:
        record = dict(json.loads((_FOLDER / "build.json").read_bytes()))
    except FileNotFoundError:
        return "the library has not been built"
    except (OSError, TypeError, ValueError) as error:
        return f"the record of the library's build is unreadable ({error})"
    if "failure" in record:
        return f"the install could not build the library: {record['failure']}"
    # TensorFlow's C++ interface changes between minor releases, and a mismatch can crash.
    built_for = str(record.get("tensorflow"))
    if built_for.split(".")[:2] != tf.__version__.split(".")[:2]:
        return f"the library was built for TensorFlow {built_for}, and this is {tf.__version__}"
    # The loader would not refuse a damaged library. It would crash the process.
    try:
        digest = hashlib.sha256((_FOLDER / _LIBRARY).read_bytes()).hexdigest()
    except OSError as error:
        return f"the library did not load ({error})"
    return None if digest == record.get("sha256") else "the library has changed since it was built"
