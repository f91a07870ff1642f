"""The names of NumPy 1.18 that scripts use and later releases removed, and its way of printing."""

from __future__ import annotations

import functools
import importlib
import math
import pickle
import sys
import warnings
from types import ModuleType
from typing import Any

import numpy as np

from npu_bridge.compat.libraries import arguments
from npu_bridge.compat.patches import set_members

#: A removed name: today's.
_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "PINF": "inf",
    "alltrue": "all",
    "bool8": "bool_",
    "bytes0": "bytes_",
    "cfloat": "complex128",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "infty": "inf",
    "int0": "intp",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "object0": "object_",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "str0": "str_",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "uint0": "uintp",
    "unicode_": "str_",
}
_parse_text = np.fromstring


class _Casts:
    """``np.cast[dtype](values)``."""

    def __getitem__(self, dtype: Any) -> Any:
        return lambda values: np.asarray(values).astype(dtype)


def _asfarray(a: Any, dtype: Any = float) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def _obj2sctype(rep: Any, default: Any = None) -> Any:
    if isinstance(rep, type) and issubclass(rep, np.generic):
        return rep
    try:
        return (rep.dtype if isinstance(rep, np.ndarray) else np.dtype(rep)).type
    except (TypeError, ValueError):
        return default


def _recfromtxt(fname: Any, **options: Any) -> Any:
    options = {"dtype": None, "encoding": "bytes", **options}
    return np.genfromtxt(fname, **options).view(np.recarray)


@functools.wraps(_parse_text)
def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    if sep:
        return _parse_text(string, dtype, count, sep=sep)
    data = string.encode() if isinstance(string, str) else string
    return np.frombuffer(data, dtype, count).copy()


def restore() -> None:
    names = vars(np)
    removed = {
        **{old: names[new] for old, new in _RENAMED.items() if new in names},
        **{kind.__name__: kind for kind in (bool, complex, float, int, object, str)},
        "NINF": -np.inf,
        "NZERO": -0.0,
        "PZERO": 0.0,
        **{name: getattr(np.exceptions, name) for name in np.exceptions.__all__},
        "RankWarning": np.exceptions.RankWarning,
        "alen": len,
        "asfarray": _asfarray,
        "asscalar": lambda a: a.item(),
        "cast": _Casts(),
        "find_common_type": lambda arrays, scalars: np.result_type(*arrays, *scalars),
        "issubclass_": lambda kind, base: isinstance(kind, type) and issubclass(kind, base),
        "issubsctype": lambda a, b: issubclass(_obj2sctype(a), _obj2sctype(b)),
        "loads": pickle.loads,
        "math": math,
        "msort": lambda a: np.sort(a, 0),
        "obj2sctype": _obj2sctype,
        "recfromtxt": _recfromtxt,
        "sctypes": np._core.sctypes,  # type: ignore[attr-defined]
        "typeDict": np.sctypeDict,
        "unicode": str,
        "warnings": warnings,
    }
    for name, member in removed.items():
        names.setdefault(name, member)
    names.update(fromstring=_fromstring, in1d=_in1d)  # Where these remain, they raise or warn.
    arguments.amend_numpy(np)
    vars(np.lib).setdefault("pad", np.pad)
    set_members(np.generic, tostring=_tostring)
    set_members(
        np.ndarray,
        tostring=_tostring,
        ptp=lambda self, *args, **kwargs: np.ptp(self, *args, **kwargs),
        newbyteorder=lambda self, order="S": self.view(self.dtype.newbyteorder(order)),
        itemset=_itemset,
        **{name: _of_one_element(name) for name in ("__int__", "__float__", "__complex__")},
    )
    _restore_private_paths()
    # Scripts cut numbers out of printed lists and dicts, which would say "np.float32(0.5)".
    np.set_printoptions(legacy="1.25")


def _tostring(array: Any, order: Any = "C") -> bytes:
    return array.tobytes(order)


def _itemset(array: Any, *place_and_value: Any) -> None:
    *place, value = place_and_value
    index = place[0] if len(place) == 1 else tuple(place) or 0
    (array if isinstance(index, tuple) else array.flat)[index] = value


def _of_one_element(conversion: str) -> Any:
    """NumPy now converts only an array without axes to a number."""
    convert = getattr(np.ndarray, conversion)
    return lambda array: convert(np.asarray(array).reshape(()) if array.size == 1 else array)


def _restore_private_paths() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        vars(importlib.import_module("numpy.core.numeric")).update(Inf=np.inf, NaN=np.nan)
    gufuncs = ModuleType("numpy.core.umath_tests")
    vars(gufuncs).update(matrix_multiply=np.matmul, inner1d=np.vecdot)
    sys.modules[gufuncs.__name__] = vars(sys.modules["numpy.core"])["umath_tests"] = gufuncs
    if implementation := sys.modules.get("numpy.lib._format_impl"):
        vars(np.lib.format).setdefault("_read_array_header", implementation._read_array_header)
