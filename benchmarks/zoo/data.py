"""Small random data sets, in the formats that models read."""

from __future__ import annotations

import gzip
import io
import json
import pickle
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

rng = np.random.default_rng(0)


def file(path: str | Path) -> Path:
    """`path`, with its folders made."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def lines(path: str | Path, rows: Iterable[object]) -> None:
    file(path).write_text("".join(f"{row}\n" for row in rows), "utf-8")


def pickled(path: str | Path, value: object) -> None:
    file(path).write_bytes(pickle.dumps(value, protocol=2))


def pixels(*shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, np.uint8)


def floats(*shape: int) -> np.ndarray:
    return rng.random(shape, np.float32)


def sentence(length: int = 8, vocabulary: int = 50) -> str:
    return " ".join(f"w{word}" for word in rng.integers(0, vocabulary, length))


def image(path: str | Path, *shape: int, below: int = 256) -> None:
    """The shape is (height, width) or (height, width, channels). A label map gives `below`."""
    Image.fromarray(rng.integers(0, below, shape, np.uint8)).save(file(path))


def images(pattern: str, count: int, *shape: int, below: int = 256) -> list[str]:
    """`pattern` is formatted with each image's number."""
    paths = [pattern.format(index) for index in range(count)]
    for path in paths:
        image(path, *shape, below=below)
    return paths


def encoded(*shape: int, format: str = "JPEG", below: int = 256) -> bytes:
    Image.fromarray(rng.integers(0, below, shape, np.uint8)).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def mnist(folder: str, train: int = 5200, test: int = 200, suffix: str = ".gz") -> None:
    """TensorFlow's reader holds 5,000 of the training images back."""
    for name, count in (("train", train), ("t10k", test)):
        contents = {
            "images-idx3": struct.pack(">4i", 2051, count, 28, 28) + pixels(count, 784).tobytes(),
            "labels-idx1": struct.pack(">2i", 2049, count) + (pixels(count) % 10).tobytes(),
        }
        for kind, content in contents.items():
            stored = gzip.compress(content, 1) if suffix else content
            file(f"{folder}/{name}-{kind}-ubyte{suffix}").write_bytes(stored)


def mnist_arrays(path: str, names: str = "x_train y_train x_test y_test", count: int = 64) -> None:
    arrays = [pixels(count, 28, 28), pixels(count) % 10] * 2
    np.savez(file(path), **dict(zip(names.split(), arrays, strict=True)))  # type: ignore[arg-type]


def cifar10(folder: str, count: int = 64, binary: bool = False) -> None:
    for name in (*(f"data_batch_{index}" for index in range(1, 6)), "test_batch"):
        rows, labels = pixels(count, 3072), pixels(count) % 10
        if binary:
            file(f"{folder}/{name}.bin").write_bytes(np.column_stack([labels, rows]).tobytes())
        else:
            pickled(f"{folder}/{name}", {b"data": rows, b"labels": labels.tolist()})


def records(path: str, examples: Iterable[Mapping[str, Any]]) -> None:
    """A TFRecord file. A feature is bytes, text, numbers, or a list of one of these."""
    import tensorflow as tf

    def feature(value: Any) -> Any:
        values = [value] if isinstance(value, bytes | str) else value
        if isinstance(values, list) and values and isinstance(values[0], bytes | str):
            return {"bytes_list": {"value": list(map(tf.compat.as_bytes, values))}}
        numbers = np.ravel(values)
        return {"float_list" if numbers.dtype.kind == "f" else "int64_list": {"value": numbers}}

    with tf.io.TFRecordWriter(str(file(path))) as writer:
        for example in examples:
            features = {name: feature(value) for name, value in example.items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def imagenet(*paths: str, count: int = 8, classes: int = 5) -> None:
    """TFRecord files as ImageNet's usual converter writes them."""
    box = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.9, "ymax": 0.9}
    shared = {f"image/object/bbox/{side}": value for side, value in box.items()}
    shared |= {"image/format": "JPEG", "image/class/text": "thing", "image/filename": "a.jpg"}
    shared |= {"image/height": 64, "image/width": 64, "image/encoded": encoded(64, 64, 3)}
    for path in paths:
        records(path, (shared | {"image/class/label": 1 + i % classes} for i in range(count)))


def bert_pretraining(config: str, path: str) -> None:
    """The configuration of a tiny BERT, and sentences of 16 tokens with two masked."""
    network = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 64}
    network |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    lines(config, [json.dumps(network)])
    example = {
        "input_ids": pixels(16),
        "input_mask": [1] * 16,
        "segment_ids": [0] * 16,
        "masked_lm_positions": [1, 2],
        "masked_lm_ids": [3, 4],
        "masked_lm_weights": [1.0, 1.0],
        "next_sentence_labels": 1,
    }
    records(path, [example] * 4)
