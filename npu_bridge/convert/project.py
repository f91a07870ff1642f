"""Ports a file or a folder in memory, and then writes the copy or the patch."""

from __future__ import annotations

import ast
import codecs
import difflib
import io
import os
import re
import shutil
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, cast

from npu_bridge.base.messages import brief, must_be
from npu_bridge.convert import source, unfollowed
from npu_bridge.convert.destination import atomic_folder
from npu_bridge.convert.forking import forked_map
from npu_bridge.convert.modules import Modules
from npu_bridge.convert.report import CHANGES_RESULTS, NOT_PARSED, NOT_PORTED, Item, PortReport
from npu_bridge.convert.targets import Targets

MAX_BYTES, MAX_DEPTH = 2 * 1024**2, 150
#: Less source is ported sooner than other processes would help.
PARALLEL_BYTES = 16 * 1024
_LEFT_OUT = {".git", ".hg", ".svn", "__pycache__"}
#: For other kinds of file: what to look for, what that means, and the remedy.
_MENTIONS = {
    ".ipynb": (
        rb"(import|from) (tensorflow|keras)",
        "A notebook is not ported.",
        "Start it with: {start}",
    ),
    ".sh": (
        rb"^[^#]*\b(horovodrun|mpirun|mpiexec)\b",
        "This starts Horovod's ranks.",
        "Use npu-bridge run -n RANKS here, and a rank table with RANK_ID and RANK_SIZE on a card.",
    ),
}


class Conversion:
    def __init__(self, origin: Path, dialect: int | None = None) -> None:
        """Port `origin` as TensorFlow 1 or 2. Without `dialect`, each script's source decides."""
        if not (origin.is_dir() or origin.is_file()):
            raise ValueError(must_be("SRC", "a file or a folder", str(origin)))
        self._origin = origin
        self._root = origin if origin.is_dir() else origin.parent
        self.report = PortReport()
        self._entries = list(self._walk(PurePath())) if origin.is_dir() else [PurePath(origin.name)]
        sources = {path: self._read(path) for path in self._entries if self._is_python(path)}
        trees = {path: tree for path in sources if (tree := self._parsed(path, sources[path]))}
        self._sources, self._modules = sources, Modules(trees)
        self._targets = Targets(trees, self._modules, dialect)
        #: The old and the new content of each file that changes.
        self._changes: dict[PurePath, tuple[bytes, bytes]] = {}
        self._port_all(trees)
        for path, message, remedy in self._targets.doubts():
            self._report(path, 1, CHANGES_RESULTS, message, remedy)
        for path in self._entries:
            self._report_other_file(path)

    def patch(self) -> bytes:
        """Return the changes as a diff, for ``patch -p1`` or ``git apply`` in the source."""
        lines: list[bytes] = []
        for path, contents in self._changes.items():
            old, new = (io.BytesIO(content).readlines() for content in contents)
            # The tab ends a name that has spaces.
            before, after = (
                os.fsencode(f"{side}/{path}") + b"\t" * (" " in str(path)) for side in "ab"
            )
            lines += difflib.diff_bytes(difflib.unified_diff, old, new, before, after)
        end = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + end for line in lines)

    def write(self, destination: Path) -> None:
        """Write the copy, whole or not at all, to a `destination` from `check_destination`."""
        folders = [PurePath()] if self._origin.is_dir() and not destination.is_dir() else []
        folders += (p for p in self._entries if not self._is_link(p) and (self._root / p).is_dir())
        modes = {path: stat.S_IMODE((self._root / path).stat().st_mode) for path in folders}
        with atomic_folder(destination, is_file=self._origin.is_file()) as staging:
            for path in self._entries:
                self._copy(path, staging / path)
            # A folder that is read-only can be neither moved nor cleared away.
            for path, mode in modes.items():
                (staging / path).chmod(mode | stat.S_IRWXU)
        for path, mode in reversed(modes.items()):
            (destination / path).chmod(mode)

    def _walk(self, folder: PurePath) -> Iterator[PurePath]:
        for entry in sorted((self._root / folder).iterdir()):
            path = folder / entry.name
            if entry.name in _LEFT_OUT:
                continue
            try:
                if entry.is_symlink():
                    yield path
                elif entry.is_file():
                    entry.open("rb").close()
                    yield path
                elif entry.is_dir() and not (entry / "pyvenv.cfg").exists():
                    yield from [path, *self._walk(path)]
                else:
                    message = "A virtual environment, a socket or a pipe is not copied."
                    self._report(
                        path, 1, NOT_PORTED, message, "Make it again, if the job needs it."
                    )
            except OSError as error:
                message = f"This cannot be read, and is not copied: {error.strerror}."
                self._report(path, 1, NOT_PORTED, message, "Copy it yourself, if the job needs it.")

    def _is_link(self, path: PurePath) -> bool:
        return self._origin.is_dir() and (self._root / path).is_symlink()

    def _is_python(self, path: PurePath) -> bool:
        file = self._root / path
        if self._is_link(path) or not file.is_file():
            return False
        if path.suffix:
            return path.suffix.lower() == ".py"
        with file.open("rb") as stream:
            return file == self._origin or bool(re.match(rb"#!.*python", stream.readline(200)))

    def _read(self, path: PurePath) -> bytes:
        with (self._root / path).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)

    def _parsed(self, path: PurePath, content: bytes) -> ast.Module | None:
        try:
            if len(content) > MAX_BYTES:
                raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
            if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ValueError("it is saved as UTF-16, which Python does not read")
            tree = _compile(content, ast.PyCF_ONLY_AST)
            level: list[ast.AST] = [tree]
            for _ in range(MAX_DEPTH):
                level = [child for node in level for child in ast.iter_child_nodes(node)]
            if level:
                raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
            _compile(content)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self.report.items.append(_unparsed(path, error))
            return None
        return cast(ast.Module, tree)

    def _port_all(self, trees: dict[PurePath, ast.Module]) -> None:
        modules, sources = self._modules, self._sources
        paths = [p for p in trees if modules.loads_tensorflow(modules.imported_by(p), p)]
        is_large = sum(len(sources[path]) for path in paths) >= PARALLEL_BYTES
        ports = (forked_map if is_large else map)(self._port, paths)
        for path, (ported, items) in zip(paths, ports, strict=True):
            self.report.items += items
            if ported != sources[path]:
                self._changes[path] = sources[path], ported
                self.report.ported.append(str(path))
        on_tensorflow = set(paths)
        for path, tree in trees.items():
            remedy = unfollowed.remedy(self._targets.of(path))
            for line, message in unfollowed.in_any_file(tree, path in on_tensorflow):
                self._report(path, line, NOT_PORTED, message, remedy)

    def _port(self, path: PurePath) -> tuple[bytes, list[Item]]:
        """Give a file's new content, and what is left. It may run in another process."""
        content = self._sources[path]
        target, starts_device = self._targets.of(path), self._targets.must_start_device(path)
        try:
            ported, items = source.port(content, path, self._modules, target, starts_device)
        except Exception as error:  # libcst has many kinds, and no one file may stop the rest.
            return content, [_unparsed(path, error)]
        try:
            _compile(ported)
        except (SyntaxError, ValueError, RecursionError) as error:
            cause = brief(getattr(error, "msg", error))
            message = f"Its port would not compile, so this file is copied as it is: {cause}."
            return content, [Item(str(path), 1, NOT_PORTED, message, "Port it by hand.")]
        return ported, items

    def _report_other_file(self, path: PurePath) -> None:
        file = self._root / path
        if self._is_link(path):
            if not self._leads_inside(path) and (path.suffix == ".py" or any(file.glob("*.py"))):
                message = "This is a link to code outside the project, which is not ported."
                self._report(
                    path, 1, NOT_PORTED, message, "Convert that too, and link to its copy."
                )
        elif path.suffix.lower() in _MENTIONS and file.is_file():
            pattern, message, remedy = _MENTIONS[path.suffix.lower()]
            lines = enumerate(self._read(path).splitlines(), 1)
            if line := next((number for number, text in lines if re.search(pattern, text)), None):
                start = self._targets.of_project.value
                self._report(path, line, NOT_PORTED, message, remedy.format(start=start))

    def _leads_inside(self, link: PurePath) -> bool:
        return Path(os.path.realpath(self._root / link)).is_relative_to(self._root.resolve())

    def _copy(self, path: PurePath, copy: Path) -> None:
        file = self._root / path
        if self._is_link(path):
            # A link leads into the copy, or else still to the same place.
            target = os.path.realpath(file)
            is_inside = self._leads_inside(path)
            copy.symlink_to(os.path.relpath(target, file.parent.resolve()) if is_inside else target)
        elif file.is_dir():
            copy.mkdir()
        elif path in self._changes:
            copy.write_bytes(self._changes[path][1])
            shutil.copymode(file, copy)
        else:
            shutil.copy2(file, copy)

    def _report(self, path: PurePath, line: int, kind: str, message: str, remedy: str) -> None:
        self.report.items.append(Item(str(path), line, kind, message, remedy))


def _unparsed(path: PurePath, error: BaseException) -> Item:
    cause = brief(getattr(error, "msg", None) or str(error) or "it is nested too deep")
    if "encoding declaration" in cause or isinstance(error, UnicodeDecodeError):
        cause = f"it is not saved as UTF-8, and declares no other encoding ({cause})"
    message = f"This file could not be parsed, and is copied as it is: {cause}."
    remedy = "If the job uses it, make it valid Python 3 and convert again, or port it by hand."
    return Item(str(path), getattr(error, "lineno", None) or 1, NOT_PARSED, message, remedy)


def _compile(content: bytes, flags: int = 0) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(content, "<source>", "exec", flags, dont_inherit=True)
