"""The names of NumPy 1.18 that later releases removed, and how its scalars printed and computed."""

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

from npu_bridge.compat.installed import is_library
from npu_bridge.compat.libraries import arguments, bindings
from npu_bridge.compat.patches import set_members

#: Maps a removed name to today's.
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
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_parse_text = np.fromstring


class _Casts:
    """Implements ``np.cast[dtype](values)``."""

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
    arguments.patch_numpy(np)
    bindings.replace(np, "fromstring", _fromstring)
    names = vars(np)
    for old, new in _RENAMED.items():
        bindings.add_name(np, old, names[new])
        if isinstance(names[new], type):  # As in astype("float_").
            np.sctypeDict.setdefault(old, names[new])
    removed = {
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
    names["in1d"] = _in1d  # Where it remains, it warns.
    vars(np.lib).setdefault("pad", np.pad)
    set_members(np.generic, tostring=_tostring)
    set_members(
        np.ndarray,
        tostring=_tostring,
        ptp=lambda self, *args, **kwargs: np.ptp(self, *args, **kwargs),
        newbyteorder=lambda self, order="S": self.view(self.dtype.newbyteorder(order)),
        itemset=_itemset,
        __bool__=lambda self, stock=np.ndarray.__bool__: self.size > 0 and stock(self),
        **{name: _converting_one_element(name) for name in ("__int__", "__float__", "__complex__")},
    )
    for kind in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32):
        _widen_beside_python_numbers(kind, np.int64, (*_OPERATORS, "lshift"))
    for real in (np.float16, np.float32):
        _widen_beside_python_numbers(real, np.float64, _OPERATORS)
    _restore_private_paths()
    # Scripts cut numbers out of printed lists and dicts, which would say "np.float32(0.5)".
    np.set_printoptions(legacy="1.25")


def _tostring(array: Any, order: Any = "C") -> bytes:
    return array.tobytes(order)


def _itemset(array: Any, *indices_and_value: Any) -> None:
    *indices, value = indices_and_value
    index = indices[0] if len(indices) == 1 else tuple(indices) or 0
    (array if isinstance(index, tuple) else array.flat)[index] = value


def _converting_one_element(conversion: str) -> Any:
    """Wrap a conversion to a number, so that it takes any array of one element again."""
    convert = getattr(np.ndarray, conversion)
    return lambda array: convert(np.asarray(array).reshape(()) if array.size == 1 else array)


def _widen_beside_python_numbers(kind: type, wide: type, operators: tuple[str, ...]) -> None:
    """Make a script's arithmetic between `kind` and a Python number give `wide`, as in 1.18.

    Otherwise ``total = 0; total += pixel`` keeps the pixel's 8 bits, and overflows.
    """

    def widening(name: str) -> Any:
        stock, widened = getattr(kind, name), getattr(wide, name)

        def operate(self: Any, other: Any, *modulus: Any) -> Any:
            if type(other) in (int, float) and not is_library(sys._getframe(1)):
                return widened(wide(self), other, *modulus)
            return stock(self, other, *modulus)

        return operate

    names = [f"__{side}{operator}__" for operator in operators for side in ("", "r")]
    set_members(kind, **{name: widening(name) for name in names})


def _restore_private_paths() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        vars(importlib.import_module("numpy.core.numeric")).update(Inf=np.inf, NaN=np.nan)
    gufuncs = ModuleType("numpy.core.umath_tests")
    vars(gufuncs).update(matrix_multiply=np.matmul, inner1d=np.vecdot)
    sys.modules[gufuncs.__name__] = vars(sys.modules["numpy.core"])["umath_tests"] = gufuncs
    files = sys.modules["numpy.lib._npyio_impl"]
    vars(np.lib.npyio).update({name: getattr(files, name) for name in files.__all__})
    if implementation := sys.modules.get("numpy.lib._format_impl"):
        vars(np.lib.format).setdefault("_read_array_header", implementation._read_array_header)
