"""The methods of pandas 0.25 that scripts use and later releases removed."""

from __future__ import annotations

from typing import Any

from npu_bridge.compat.libraries import bindings


def restore(pd: Any) -> None:
    def append_rows(
        self: Any,
        other: Any,
        ignore_index: bool = False,
        verify_integrity: bool = False,
        sort: bool | None = False,
    ) -> Any:
        if isinstance(other, dict):
            other = pd.Series(other)
        if isinstance(other, pd.Series):
            if other.name is None and not ignore_index:
                raise TypeError("A row without a name can only be appended with ignore_index=True.")
            other = other.to_frame().T.infer_objects()
        if not (isinstance(other, list) and all(isinstance(x, pd.DataFrame) for x in other)):
            other = [pd.DataFrame(other)]
        return pd.concat(
            [self, *other],
            ignore_index=ignore_index,
            verify_integrity=verify_integrity,
            sort=bool(sort),
        )

    def append_values(
        self: Any, to_append: Any, ignore_index: bool = False, verify_integrity: bool = False
    ) -> Any:
        others = to_append if isinstance(to_append, list | tuple) else [to_append]
        return pd.concat(
            [self, *others], ignore_index=ignore_index, verify_integrity=verify_integrity
        )

    def as_matrix(self: Any, columns: Any = None) -> Any:
        return (self if columns is None else self[columns]).to_numpy(copy=True)

    def read(stock: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.pop("delim_whitespace", False):
            kwargs["sep"] = r"\s+"
        if not kwargs.pop("error_bad_lines", True):
            kwargs["on_bad_lines"] = "warn" if kwargs.pop("warn_bad_lines", True) else "skip"
        return stock(*args, **kwargs)

    for name in ("read_csv", "read_table"):
        bindings.wrap(pd, name, read)
    for kind, append in ((pd.DataFrame, append_rows), (pd.Series, append_values)):
        removed = {"append": append, "as_matrix": as_matrix, "iteritems": kind.items}
        for name, method in removed.items():
            if not hasattr(kind, name):
                setattr(kind, name, method)
