"""Undoes what killed saves have left in a folder.

TensorFlow replaces a checkpoint's data and then its index, so a kill between the two would lose the
checkpoint. While one is written, a folder ``.<name>.npu_saving`` therefore holds the one before.
"""

from __future__ import annotations

import filecmp
import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tensorflow.compat.v1 as tf

from npu_bridge.base import files
from npu_bridge.training.checkpoints.folder_lock import locking

_SAVING = ".npu_saving"
_DATA = r"\.data-[0-9]{5}-of-[0-9]{5}"
_UNFINISHED = r"\.tempstate[0-9]+"
_DRAFT_FILE = re.compile(
    rf".+(({_DATA}|\.index){_UNFINISHED}|\.tmp[0-9a-f]{{32}})|{files.TEMPORARY_NAME}\.(h5|hdf5|keras)"
)
_SHARD = re.compile(rf"part-[0-9]{{5}}(-of-[0-9]{{5}})?({_DATA}|\.index)?({_UNFINISHED})?")
_DRAFT_EXPORT = re.compile(r"temp-[0-9]{10}")
_IN_AN_EXPORT = re.compile(r"assets(\.extra)?|debug|variables|(fingerprint|saved_model)\.pb.*")


def remove_leftovers(folder: str | os.PathLike[str]) -> None:
    """Restore the checkpoints that killed saves were replacing, and delete temporary files."""
    # We hold the lock, so any temporary file is from a killed save.
    with locking(folder) as is_locked:
        for path in sorted(Path(folder).iterdir()) if is_locked else ():
            with suppress(OSError):
                if path.name.startswith(".") and path.suffix == _SAVING:
                    _recover(path.with_name(path.stem[1:]))
                elif _DRAFT_FILE.fullmatch(path.name):
                    path.unlink()
                elif _is_draft_folder(path):
                    shutil.rmtree(path)


def remove_unfinished_exports(base: Path) -> None:
    """Delete the temporary exports in `base`, a folder of exports that the caller has locked."""
    for path in base.iterdir():
        with suppress(OSError):
            names = os.listdir(path) if _DRAFT_EXPORT.fullmatch(path.name) else None
            if names is not None and all(map(_IN_AN_EXPORT.fullmatch, names)):
                shutil.rmtree(path)


@contextmanager
def backing_up(prefix: Path) -> Iterator[None]:
    """Back up the checkpoint at `prefix` while it is rewritten. The caller holds the lock."""
    backup, index = _backup_of(prefix), Path(f"{prefix}.index")
    with suppress(OSError):  # Not every file system has hard links.
        backup.mkdir()
        if index.exists():
            for data in _data_of(prefix):
                os.link(data, backup / data.name)
            files.write_bytes(backup / index.name, index.read_bytes())  # It is rewritten in place.
    try:
        yield
    except BaseException:  # A full disk, for example.
        remove_leftovers(prefix.parent)
        raise
    shutil.rmtree(backup, ignore_errors=True)


def repair(prefix: Path) -> None:
    """Put back the checkpoint that a killed save has begun to replace, if one has."""
    if _backup_of(prefix).exists():
        with locking(prefix.parent) as is_locked, suppress(OSError):
            if is_locked:
                _recover(prefix)


def _recover(prefix: Path) -> None:
    """Keep the new checkpoint if it is whole, or else restore the backup."""
    backup, index = _backup_of(prefix), Path(f"{prefix}.index")
    earlier = backup / index.name
    is_readable = _is_readable(prefix)
    if earlier.exists() and not (is_readable and not filecmp.cmp(earlier, index, shallow=False)):
        for data in _data_of(backup / prefix.name):
            data.replace(prefix.with_name(data.name))
        earlier.replace(index)
    elif not is_readable:
        index.unlink(missing_ok=True)
    # The save may also have been removing an old checkpoint, of which the index goes first.
    family = re.escape(re.sub(r"-[0-9]+$", "", prefix.name))
    for path in prefix.parent.iterdir():
        match = re.fullmatch(rf"({family}(-[0-9]+)?){_DATA}", path.name)
        if match and not path.with_name(f"{match[1]}.index").exists():
            path.unlink()
    shutil.rmtree(backup)


def _is_readable(prefix: Path) -> bool:
    try:
        tf.train.NewCheckpointReader(str(prefix))
    except (tf.errors.OpError, RuntimeError):
        return False
    return True


def _is_draft_folder(path: Path) -> bool:
    if path.is_symlink() or not re.fullmatch(r".+_temp(_[0-9a-f]{32})?", path.name):
        return False
    names = os.listdir(path)
    # An empty one may be the script's own, unless it has a step in its name.
    return all(map(_SHARD.fullmatch, names)) and bool(names or re.search("-[0-9]+_temp", path.name))


def _backup_of(prefix: Path) -> Path:
    return prefix.with_name(f".{prefix.name}{_SAVING}")


def _data_of(prefix: Path) -> list[Path]:
    found = prefix.parent.glob(f"{glob.escape(prefix.name)}.data-*")
    return [path for path in found if re.fullmatch(_DATA, path.name.removeprefix(prefix.name))]
