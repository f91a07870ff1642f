"""Loads the ``*_pb2.py`` files that protoc wrote before 3.19, which today's protobuf refuses.

Such a file gives its whole schema once in serialized form, then spells it out descriptor by
descriptor. Only the spelling is refused, so the file runs up to there and protobuf builds the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def find_spec(fullname: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """A spec for the generated module `fullname`, or None if Python can load it as it is."""
    spec = PathFinder.find_spec(fullname, path) if fullname.endswith("_pb2") else None
    if spec is None or type(spec.loader) is not SourceFileLoader:
        return None
    if b"\nDESCRIPTOR = _descriptor.FileDescriptor(" not in spec.loader.get_data(spec.loader.path):
        return None
    spec.loader = _Loader(fullname, spec.loader.path)
    return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        import ast

        from google.protobuf.internal import builder

        names = vars(module)
        for statement in ast.parse(self.get_data(self.path), self.path).body:
            exec(compile(ast.Module([statement], []), self.path, "exec"), names)
            if (
                isinstance(statement, ast.Assign)
                and ast.unparse(statement.targets[0]) == "DESCRIPTOR"
            ):
                break
        builder.BuildMessageAndEnumDescriptors(names["DESCRIPTOR"], names)
        builder.BuildTopDescriptorsAndMessages(names["DESCRIPTOR"], module.__name__, names)
