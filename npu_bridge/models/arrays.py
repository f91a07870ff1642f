"""Checks an array against the input that it is for."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_bridge.base.messages import must_be, show
from npu_bridge.models.model import Port, fits


def array_for(port: Port, value: ArrayLike) -> NDArray[Any]:
    """Give `value` in the port's type, or raise a `ValueError` that names the port."""
    try:  # NumPy's own strings drop trailing zeros, in which a serialized example often ends.
        array = np.asarray(value, object if port.dtype.kind == "O" else None)
    except ValueError:
        raise ValueError(must_be(f"The input {show(port.name)}", "rectangular", value)) from None
    if not fits(array.shape, port.shape):
        rule = f"of shape {[-1 if size is None else size for size in port.shape or ()]}"
        raise ValueError(must_be(f"The input {show(port.name)}", rule, list(array.shape)))
    if array.dtype != port.dtype or array.dtype.kind == "O":
        return _converted(port, array)
    return array


def _converted(port: Port, array: NDArray[Any]) -> NDArray[Any]:
    """Cast to the port's type, if that is of the same kind and holds the values."""
    name, wanted = f"The input {show(port.name)}", port.dtype
    if wanted.kind == "O":
        for item in array.flat:
            if not isinstance(item, str | bytes):
                raise ValueError(must_be(name, "of str or bytes", item))
        return array
    are_integers = array.dtype.kind in "iu" and wanted.kind in "iu"
    is_bfloat16 = wanted.name == "bfloat16" and array.dtype.kind == "f"
    if not (are_integers or is_bfloat16 or np.can_cast(array.dtype, wanted, "same_kind")):
        raise ValueError(must_be(name, f"of type {wanted}", array.dtype.name))
    with np.errstate(over="ignore"):
        converted = array.astype(wanted)
    lost = converted != array if are_integers else np.isinf(converted) & np.isfinite(array)
    if lost.any():
        raise ValueError(must_be(name, f"within the range of {wanted}", array[lost].flat[0].item()))
    return converted
