"""Sends the file operations that TensorFlow and h5py do in C++ through an overlay."""

from __future__ import annotations

import fnmatch
import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check.files.overlay import Overlay
from npu_bridge.check.patching import Patches
from npu_bridge.tf1 import file_internals as internals

_Stock = Callable[..., Any]


@contextmanager
def _tensorflow_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise tf.errors.NotFoundError(None, None, str(error)) from None
    except OSError as error:
        raise tf.errors.FailedPreconditionError(None, None, str(error)) from None


def redirect(overlay: Overlay, patches: Patches) -> None:
    def covered(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda path: convert(path) if overlay.covers(path) else path

    to_read, to_save = covered(overlay.to_read), covered(overlay.to_save)
    to_restore = covered(overlay.to_restore)

    def to_read_all(paths: Any) -> Any:
        return list(map(to_read, paths)) if isinstance(paths, list | tuple) else to_read(paths)

    def to_discard(folder: Any) -> str:
        return overlay.to_discard()

    def to_discard_events(prefix: bytes) -> bytes:
        return os.fsencode(os.path.join(overlay.to_discard(), "events"))

    for owner, name, position, keyword, convert in (
        (tf.train.Saver, "save", 2, "save_path", to_save),
        (tf.train.Saver, "restore", 2, "save_path", to_restore),
        (internals.TrackableSaver, "save", 1, "file_prefix", to_save),
        (internals.TrackableSaver, "restore", 1, "save_path", to_restore),
        (internals.CheckpointReader, "__init__", 1, "", to_restore),
        (internals.io_ops, "restore_v2", 0, "prefix", to_restore),
        (tf.io.TFRecordWriter, "__init__", 1, "path", covered(overlay.to_write)),
        (internals.readers, "_create_or_validate_filenames_dataset", 0, "filenames", to_read_all),
        (internals.events_writer, "EventsWriter", 0, "", to_discard_events),
        (internals.gen_summary_ops, "create_summary_file_writer", 1, "logdir", to_discard),
        (internals.profiler_api, "start", 0, "logdir", to_discard),
    ):
        patches.translate(owner, name, position, keyword, convert)
    # A writer that the caller's own job has left open would append to that job's event file.
    patches.set(tf.summary.FileWriterCache, "_cache", {})
    _redirect_gfile(overlay, patches)
    if importlib.util.find_spec("h5py"):
        _redirect_h5py(overlay, patches)


def _redirect_gfile(overlay: Overlay, patches: Patches) -> None:
    native = SimpleNamespace(**vars(internals.file_io._pywrap_file_io))
    patches.set(internals.file_io, "_pywrap_file_io", native)

    def route(name: str, ours: Callable[..., Any], paths: int = 1) -> None:
        def call(stock: _Stock, *args: Any) -> Any:
            if not any(map(overlay.covers, args[:paths])):
                return stock(*args)
            with _tensorflow_errors():
                return ours(stock, *args)

        patches.wrap(native, name, call)

    def refuse_existing(target: bytes, overwrite: bool) -> None:
        if not overwrite and overlay.exists(target):
            raise tf.errors.AlreadyExistsError(None, None, "file already exists")

    def copy(stock: _Stock, source: bytes, target: bytes, overwrite: bool) -> None:
        refuse_existing(target, overwrite)
        if os.path.isdir(target):
            target = os.path.join(target, os.path.basename(source))
        stock(overlay.to_read(source), overlay.to_write(target), True)

    def rename(stock: _Stock, source: bytes, target: bytes, overwrite: bool) -> None:
        refuse_existing(target, overwrite)
        overlay.rename(source, target)

    def make_folder(stock: _Stock, path: bytes) -> None:
        with suppress(FileExistsError):
            overlay.make_folder(path)

    def open_to_write(stock: _Stock, path: bytes, mode: bytes) -> Any:
        return stock(overlay.to_write(path, keep=b"a" in mode), mode)

    def match(stock: _Stock, pattern: bytes) -> list[Any]:
        folder, name = os.path.split(os.fsdecode(pattern))
        shadows = fnmatch.filter([entry.name for entry in overlay.shadows_in(folder)], name)
        found = [*map(os.fsdecode, stock(pattern)), *(os.path.join(folder, n) for n in shadows)]
        return [path for path in dict.fromkeys(found) if overlay.exists(path)]

    for name in ("FileExists", "IsDirectory", "Stat", "BufferedInputStream"):
        route(name, lambda stock, path, *rest: stock(overlay.to_read(path), *rest))
    route("WritableFile", open_to_write)
    route("CopyFile", copy, paths=2)
    route("RenameFile", rename, paths=2)
    route("CreateDir", make_folder)
    route("RecursivelyCreateDir", lambda _, path: overlay.make_folders(path))
    route("DeleteFile", lambda _, path: overlay.remove_file(path))
    route("DeleteRecursively", lambda _, path: overlay.remove_tree(path))
    route("GetChildren", lambda _, path: overlay.names_in(path))
    route("GetMatchingFiles", match)


def _redirect_h5py(overlay: Overlay, patches: Patches) -> None:
    def open_file(
        stock: _Stock, file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> None:
        if overlay.covers(name) and mode == "r":
            name = overlay.to_read(name)
        elif overlay.covers(name):
            name = overlay.to_write(name, keep=mode != "w", is_product=True)
        stock(file, name, mode, *args, **kwargs)

    patches.wrap(importlib.import_module("h5py").File, "__init__", open_file)
