"""Patches TensorFlow's and Keras's writers so that each locks its folder and survives a kill."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base import files, locks
from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.compat.tf1 import internals
from npu_bridge.distributed import ranks
from npu_bridge.training.checkpoints import leftovers, mismatch
from npu_bridge.training.checkpoints.folder_lock import ensure_folder, locking

Stock = Callable[..., Any]
#: Takes the arguments of a call by name, and may change them. The call is made inside it.
Around = Callable[[dict[str, Any]], contextlib.AbstractContextManager[None]]

_H5_SUFFIXES = (".h5", ".hdf5", ".keras")
_claimed_files: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


@patch(
    When.DEVICE,
    "`Saver`, `Checkpoint`, Estimator's exports, Keras's saves, `FileWriter`, `CSVLogger`",
    "[Lock the folder](distributed.md#training), and survive a kill",
)
def install() -> None:
    estimator = tf.estimator
    table: list[tuple[Any, str, Around]] = [
        (tf.train.Saver, "save", _saving),
        (tf.train.Saver, "restore", _restoring),
        (internals.TrackableSaver, "save", _saving_objects),
        (internals.TrackableSaver, "restore", _restoring),
        (internals.file_io, "atomic_write_string_to_file", _writing),
        (estimator.Estimator, "_export_all_saved_models", _exporting),
        (estimator.BestExporter, "export", _exporting),
        (estimator.LatestExporter, "export", _exporting),
        (internals.keras_saving("hdf5_format"), "save_model_to_hdf5", _saving_h5),
        (internals.keras_saving("saved_model.save"), "save", _saving_keras_folder),
        (internals.keras_saving("save"), "save_weights", _saving_weights),
        (tf.summary.FileWriter, "__init__", _with_own_event_file),
        (tf.keras.callbacks.CSVLogger, "on_train_begin", _with_own_csv_file),
    ]
    for owner, name, around in table:
        wrap(owner, name, functools.partial(_call_inside, around))


def _call_inside(around: Around, stock: Stock, /, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(stock).bind(*args, **kwargs)
    with around(call.arguments):
        return stock(*call.args, **call.kwargs)


def _local(path: object) -> Path | None:
    """`path` as a local path, or None for a URL, an open file or a tensor."""
    is_path = isinstance(path, str | bytes | os.PathLike) and "://" not in os.fsdecode(path)
    return Path(os.fsdecode(path)) if is_path else None  # type: ignore[arg-type]


@contextlib.contextmanager
def _writing_checkpoint(path: object, suffix: str = "") -> Iterator[None]:
    if _local(path) is None:
        yield
        return
    # A prefix may end in a slash, which Path would drop.
    folder, name = os.path.split(os.fsdecode(path) + suffix)  # type: ignore[arg-type]
    with locking(folder) as is_locked, contextlib.ExitStack() as stack:
        if is_locked:
            leftovers.remove_leftovers(folder or os.curdir)
        if is_locked and name:
            stack.enter_context(leftovers.backing_up(Path(folder, name)))
        yield


def _saving(call: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    step = call.get("global_step")
    if step is not None and not isinstance(step, numbers.Integral) and call["sess"] is not None:
        step = call["global_step"] = int(tf.train.global_step(call["sess"], step))
    is_numbered = isinstance(step, numbers.Integral)
    suffix = internals.step_suffix(call["self"], int(step or 0)) if is_numbered else ""
    return _writing_checkpoint(call["save_path"], suffix)


def _saving_objects(call: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    number = call.get("checkpoint_number")
    return _writing_checkpoint(call["file_prefix"], f"-{number}" if isinstance(number, int) else "")


@contextlib.contextmanager
def _restoring(call: dict[str, Any]) -> Iterator[None]:
    prefix = _local(call["save_path"])
    with contextlib.ExitStack() as stack:
        if prefix is not None and prefix.name:
            leftovers.repair(prefix)
            stack.enter_context(locking(prefix.parent, shared=True))
        if call.get("sess") is not None:
            stack.enter_context(mismatch.explained(call["self"], call["sess"], call["save_path"]))
        yield


@contextlib.contextmanager
def _writing(call: dict[str, Any]) -> Iterator[None]:
    with locking(os.path.dirname(call["filename"])):
        yield


@contextlib.contextmanager
def _exporting(call: dict[str, Any]) -> Iterator[None]:
    """Lock the folder, so that ranks that export in the same second get different names."""
    base = _local(call.get("export_dir_base") or call.get("export_path"))
    with contextlib.ExitStack() as stack:
        if base is not None and stack.enter_context(locking(ensure_folder(base))):
            leftovers.remove_unfinished_exports(base)
            stack.callback(
                leftovers.remove_unfinished_exports, base
            )  # After a failure, such as a full disk.
        yield


@contextlib.contextmanager
def _saving_h5(call: dict[str, Any]) -> Iterator[None]:
    path = _local(call["filepath"])
    if path is None or (not call.get("overwrite", True) and path.exists()):  # Keras will ask.
        yield
        return
    with locking(ensure_folder(path.parent)):
        leftovers.remove_leftovers(path.parent)
        with files.atomic_path(path) as draft:
            call["filepath"] = str(draft)
            yield


@contextlib.contextmanager
def _saving_keras_folder(call: dict[str, Any]) -> Iterator[None]:
    folder = _local(call["filepath"])
    with locking(ensure_folder(folder.parent)) if folder else contextlib.nullcontext():
        yield


def _saving_weights(call: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    asked, path = call.get("save_format"), _local(call["filepath"])
    is_h5 = path and (
        path.suffix in _H5_SUFFIXES
        if asked is None
        else asked.lower().strip() not in ("tf", "tensorflow")
    )
    return _saving_h5(call) if is_h5 else _saving_keras_folder(call)


@contextlib.contextmanager
def _with_own_event_file(call: dict[str, Any]) -> Iterator[None]:
    """Add the rank to the event file's name, which has only the second and the host."""
    if rank := ranks.world_rank():
        call["filename_suffix"] = f".rank{rank}{call.get('filename_suffix') or ''}"
    yield


@contextlib.contextmanager
def _with_own_csv_file(call: dict[str, Any]) -> Iterator[None]:
    """Add the rank to the CSV file's name if another rank's logger is using that file."""
    logger = call["self"]
    path = _local(logger.filename)
    if path is not None and ranks.get_rank_size() > 1 and logger not in _claimed_files:
        # Keras reports a file that cannot be written. Ranks that tried at once could all fail.
        with contextlib.suppress(OSError), locking(path.parent):
            _claimed_files[logger] = path.open("a+")
            if not locks.try_lock(_claimed_files[logger].fileno()):
                logger.filename = str(path.with_stem(f"{path.stem}.rank{ranks.world_rank()}"))
    yield
