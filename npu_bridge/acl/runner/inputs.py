"""Finds the files of each sample, and joins samples into a model's inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log
from npu_bridge.acl.core.tensors import TensorSpec
from npu_bridge.acl.runner.model import size_error, warn_of_type
from npu_bridge.base.messages import brief, must_be, show

#: A file for each of the model's inputs, spelt as the user gave it.
Sample = tuple[str, ...]


def listed_paths(text: str) -> list[str]:
    """Split ``--input``, and check that each path exists."""
    paths = [word.strip() for word in text.split(",") if word.strip()]
    for path in paths:
        if not os.path.exists(path):
            raise ValueError(must_be("Each of --input", "a file or a folder that exists", path))
    return paths


def paired_by_name(paths: Sequence[str], inputs: Sequence[TensorSpec]) -> list[Sample]:
    """Pair each file of the first folder with its namesakes. A plain file is in every sample."""
    _require_one_each(paths, inputs)
    folders = {path: _by_stem(path) for path in paths if os.path.isdir(path)}
    if not folders:
        return [tuple(paths)]
    first, stems = next(iter(folders.items()))
    for folder, found in folders.items():
        if missing := [os.path.basename(stems[stem]) for stem in stems if stem not in found]:
            raise ValueError(
                f"Files are paired by name, and {show(folder)} lacks {len(missing)} of those in "
                f"{show(first)}: {show(missing)}."
            )
    return [tuple(folders[p][stem] if p in folders else p for p in paths) for stem in stems]


def paired_by_position(paths: Sequence[str], inputs: Sequence[TensorSpec]) -> list[Sample]:
    """Pair the files of a folder for each input, or cut a list of files into a run for each."""
    if not any(map(os.path.isdir, paths)):
        length, rest = divmod(len(paths), len(inputs) or len(paths) + 1)
        if rest:
            rule = f"as many files for each of {_names(inputs)}"
            raise ValueError(must_be("--input", rule, list(paths)))
        return [tuple(paths[start::length]) for start in range(length)]
    if not all(map(os.path.isdir, paths)):
        raise ValueError(must_be("--input", "only files or only folders", list(paths)))
    _require_one_each(paths, inputs)
    columns = [_with_suffix(_files_in(path), ".bin", ".npy") for path in paths]
    counts = {path: len(column) for path, column in zip(paths, columns, strict=True)}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        rule = "equal, and above 0"
        raise ValueError(must_be("The numbers of .bin and .npy files in --input", rule, counts))
    for column in columns[1:]:
        _warn_of_other_names(columns[0], column)
    return list(zip(*columns, strict=True))


def samples_per_batch(sample: Sample, tensor: TensorSpec) -> int:
    """Count the files like the sample's first that fill the first input, `tensor`."""
    size = _size_of(sample[0])
    if size != tensor.size and (not size or size > tensor.size or tensor.size % size):
        raise ValueError(
            f"{size_error(show(sample[0]), size, tensor)} No number of such files fills it."
        )
    return tensor.size // size if size else 1


def check_sizes(
    sample: Sample, tensors: Sequence[TensorSpec], largest: Sequence[TensorSpec], per_batch: int
) -> None:
    """Check a sample's files. One that is a whole batch may have the largest gear's size."""
    for path, tensor, room in zip(sample, tensors, largest, strict=False):
        size = _size_of(path)
        if size * per_batch != tensor.size and (per_batch, size) != (1, room.size or None):
            what = show(path) if per_batch == 1 else f"A batch of {per_batch} like {show(path)}"
            raise size_error(what, size * per_batch, tensor)


def shapes_of(sample: Sample) -> list[tuple[int, ...]]:
    for path in sample:
        if not _is_npy(path):
            raise ValueError(must_be("A file that gives its own shape", "a .npy", path))
    return [_mapped(path).shape for path in sample]


def feeds_for(
    samples: Sequence[Sample],
    tensors: Sequence[TensorSpec],
    per_batch: int = 1,
    is_random: bool = False,
) -> list[NDArray[Any]]:
    """Read a batch's files straight into its inputs. The first sample fills what is left.

    For a sample without files, the inputs are zeros or random.
    """
    if not samples[0]:
        return _made_up(tensors, is_random)
    feeds = []
    for paths, tensor in zip(zip(*samples, strict=True), tensors, strict=True):
        rows = np.empty((per_batch, tensor.size // per_batch), np.uint8)
        for path, row in zip(paths, rows, strict=False):
            _read_into(row, path, tensor)
        rows[len(paths) :] = rows[0]
        feeds.append(rows)
    return feeds


def _made_up(tensors: Sequence[TensorSpec], is_random: bool) -> list[NDArray[Any]]:
    """Make zeros, or the same random numbers each time: floats below 1, and integers below 2."""
    if not is_random:
        return [np.zeros(tensor.dims, tensor.dtype) for tensor in tensors]
    draw = np.random.default_rng(0).random
    return [
        np.asarray(draw(x.dims) < 0.5 if x.dtype.kind in "biu" else draw(x.dims)).astype(x.dtype)
        for x in tensors
    ]


def _require_one_each(paths: Sequence[str], inputs: Sequence[TensorSpec]) -> None:
    if len(paths) != len(inputs):
        rule = f"one file or folder for each of {_names(inputs)}"
        raise ValueError(must_be("--input", rule, list(paths)))


def _names(inputs: Sequence[TensorSpec]) -> str:
    return show([tensor.name for tensor in inputs])


def _files_in(folder: str) -> list[str]:
    """List a folder's visible files in natural order, in which 2 comes before 10."""

    def order(name: str) -> tuple[list[int | str], str]:
        parts = re.split("([0-9]+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_file() and entry.name[0] != "."]
    return [os.path.join(folder, name) for name in sorted(names, key=order)]


def _with_suffix(paths: list[str], *suffixes: str) -> list[str]:
    return [path for path in paths if path.lower().endswith(suffixes)]


def _by_stem(folder: str) -> dict[str, str]:
    """Give a folder's files by their stems: only the ``.bin`` ones, if it has any."""
    paths = _files_in(folder)
    paths = _with_suffix(paths, ".bin") or paths
    found = {Path(path).stem: path for path in paths}
    if not found:
        raise ValueError(f"The folder {show(folder)} has no files.")
    if len(found) < len(paths):
        raise ValueError(f"Files in {show(folder)} differ only in their suffix. Rename them.")
    return found


def _warn_of_other_names(firsts: Sequence[str], others: Sequence[str]) -> None:
    """Warn if a file has a namesake in the other folder, and is paired with another file."""
    names = set(map(os.path.basename, others))
    for first, other in zip(firsts, others, strict=True):
        if (name := os.path.basename(first)) in names and name != os.path.basename(other):
            log.warn(f"Files are paired by position, so {show(first)} runs with {show(other)}.")
            return


def _is_npy(path: str) -> bool:
    return path.lower().endswith(".npy")


def _mapped(path: str) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{show(path)} is no .npy file of numbers: {brief(error)}") from None


def _size_of(path: str) -> int:
    return _mapped(path).nbytes if _is_npy(path) else os.path.getsize(path)


def _read_into(row: NDArray[np.uint8], path: str, tensor: TensorSpec) -> None:
    if _is_npy(path):
        array = _mapped(path)
        array = np.asarray(array, array.dtype.newbyteorder("="))
        warn_of_type(tensor, array.dtype)
        row[:] = array.ravel().view(np.uint8)[: row.size]
        return
    with open(path, "rb") as file:
        if file.readinto(row.data) < row.size:
            raise ValueError(f"{show(path)} has become shorter during the run.")
