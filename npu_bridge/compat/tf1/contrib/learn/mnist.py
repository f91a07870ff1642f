"""Reads MNIST, or any data set in its format, from local files. Nothing is downloaded."""

from __future__ import annotations

import contextlib
import gzip
import math
import os
import zlib
from operator import attrgetter
from typing import IO, Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

Array = NDArray[Any]

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\0\0\x08"  # How an IDX file of bytes starts. The rank follows.


class DataSet:
    """Images with their labels, served in batches. Float images are scaled to [0, 1]."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        dtype = tf.as_dtype(dtype).base_dtype
        if dtype not in (tf.uint8, tf.float32):
            raise TypeError(f"dtype must be uint8 or float32, got {dtype.name}.")
        # As in 1.15, this seeds NumPy's global generator, from the graph's seed if none is given.
        graph_seed, own_seed = tf.random.get_seed(seed)
        np.random.seed(graph_seed if seed is None else own_seed)
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"There are {len(images)} images but {len(labels)} labels.")
            if reshape:
                images = images.reshape(len(images), math.prod(images.shape[1:]))
            if dtype == tf.float32:
                images = images.astype(np.float32) * np.float32(1 / 255)
        self.one_hot = one_hot
        # Scripts replace these to train on a subset, so they keep 1.15's names.
        self._images, self._labels = images, labels
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = 0
        self._index_in_epoch = 0

    images = property(attrgetter("_images"))
    labels = property(attrgetter("_labels"))
    num_examples = property(attrgetter("_num_examples"))
    epochs_completed = property(attrgetter("_epochs_completed"))

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next images and labels. A batch runs on into the next epoch."""
        if fake_data:
            label = [1] + [0] * 9 if self.one_hot else 0
            return [[1] * 784] * batch_size, [label] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        left = self._num_examples - self._index_in_epoch
        if batch_size <= left:
            return self._take(batch_size)
        tail = self._take(left)
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        head = self._take(batch_size - left)
        return np.concatenate([tail[0], head[0]]), np.concatenate([tail[1], head[1]])

    def _take(self, count: int) -> tuple[Array, Array]:
        span = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[span], self._labels[span]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


class Dataset(NamedTuple):
    data: Any
    target: Any


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def read_data_sets(
    train_dir: str | os.PathLike[str],
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """Read the four files in `train_dir`, gzipped or not. `source_url` is never contacted."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))

    def read(part: str) -> tuple[Array, Array]:
        with (
            _open(train_dir, f"{part}-images-idx3-ubyte") as images,
            _open(train_dir, f"{part}-labels-idx1-ubyte") as labels,
        ):
            return extract_images(images), extract_labels(labels, one_hot)

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be in 0..{len(images)}, got {validation_size}.")
    train = images[validation_size:], labels[validation_size:]
    validation = images[:validation_size], labels[:validation_size]
    parts = train, validation, test
    return Datasets(*(DataSet(*part, False, one_hot, dtype, reshape, seed) for part in parts))


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def extract_images(f: IO[bytes]) -> Array:
    """The images of an open file, as bytes of shape (count, height, width, 1)."""
    return _read_idx(f, rank=3)[..., None]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = 10) -> Array:
    labels = _read_idx(f, rank=1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: Array, num_classes: int) -> Array:
    return np.eye(num_classes)[labels_dense.ravel()]


def _open(folder: str | os.PathLike[str], name: str) -> IO[bytes]:
    for candidate in (f"{name}.gz", name):
        path = os.path.join(folder, candidate)
        if os.path.isfile(path):
            return open(path, "rb")
    raise FileNotFoundError(
        f"{name}.gz is not in {os.path.abspath(folder)}. npu_bridge downloads nothing: "
        "put MNIST's four files there."
    )


def _read_idx(file: IO[bytes], rank: int) -> Array:
    content = file.read()
    if content.startswith(_GZIP_MAGIC):
        with contextlib.suppress(EOFError, gzip.BadGzipFile, zlib.error):  # Reported below.
            content = gzip.decompress(content)
    start = 4 + 4 * rank
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    if content[:4] != _UNSIGNED_BYTES + bytes([rank]) or len(content) < start + math.prod(shape):
        name = getattr(file, "name", "The input")
        raise ValueError(f"{name} is not a complete IDX file of bytes with rank {rank}.")
    return np.frombuffer(content, np.uint8, math.prod(shape), start).reshape(shape)
