"""Images, data sets and text."""

import functools
import gzip
import struct
from pathlib import Path

import numpy as np
import tensorflow as tf

from .support import (
    case,
    cases,
    digest,
    images,
    noise,
    pixels,
    plain,
    run,
)

SKEW = [1, 0.2, -1, 0.1, 0.9, 0.3, 0.01, 0.02]


@cases(
    {
        "rotate": lambda image: image.rotate(images(), [0.3, -1.0]),
        "rotate_bilinear": lambda image: image.rotate(noise(5, 7, 3), 0.7, "BILINEAR"),
        "rotate_bytes": lambda image: image.rotate(pixels(5, 7), 2.0),
        "translate": lambda image: image.translate(images(), [[1, -2], [0.4, 1.6]], "BILINEAR"),
        "transform": lambda image: image.transform(images(), SKEW, output_shape=[4, 9]),
        "compose": lambda image: image.compose_transforms(
            SKEW, image.angles_to_projective_transforms(0.5, 4.0, 6.0)
        ),
    }
)
def image(apply, folder):
    result = apply(tf.contrib.image)
    return [result.shape.as_list(), result.dtype.name, digest(run(result))]


@case
def image_gradient(folder):
    source = images()
    return digest(run(tf.gradients(tf.contrib.image.rotate(source, 0.4, "BILINEAR") ** 2, source)))


@case
def image_color(folder):
    from tensorflow.contrib.image.python.ops import distort_image_ops as color

    source = np.abs(noise(1, 2, 3))
    drawn = color.random_hsv_in_yiq(source, 0.5, 0.5, 1.5, 0.8, 1.2, seed=4)
    # 1.15 rounded its inverse matrix to five digits.
    return np.round(np.float64(run([color.adjust_hsv_in_yiq(source, 0.7, 1.3, 0.9), drawn])), 2)


@case
def bipartite_match(folder):
    match = functools.partial(tf.contrib.image.bipartite_match, noise(4, 3))
    return run([match(-1), match(2), match(-1, top_k=1), match(0), match(-1, top_k=0)])


@case
def data(folder):
    contrib, numbers = tf.contrib.data, tf.data.Dataset.range(5)
    datasets = [
        numbers.apply(contrib.batch_and_drop_remainder(2)),
        numbers.map(tf.range).apply(contrib.padded_batch_and_drop_remainder(3, [None])),
        numbers.apply(contrib.map_and_batch(tf.square, 2, num_parallel_batches=2)),
        numbers.apply(contrib.parallel_interleave(tf.data.Dataset.range, 2)).batch(9),
        numbers.apply(contrib.shuffle_and_repeat(1, 2)).batch(9),
        numbers.apply(contrib.group_by_window(lambda x: x % 2, lambda _, w: w.batch(2), 2)),
    ]
    firsts = [each.make_one_shot_iterator().get_next() for each in datasets]
    return [[each.shape.as_list() for each in firsts], run(firsts)]


@case
def resampler(folder):
    source, warp = tf.constant(noise(2, 3, 4, 2)), tf.constant(noise(2, 5, 6, 2) * 3.5 + 1.5)
    result = tf.contrib.resampler.resampler(source, warp)
    values = run([result, *tf.gradients(result**2, [source, warp])])
    return [result.shape.as_list(), [digest(each) for each in values]]


@cases({"whole": False, "partial": True})
def buckets(smaller, folder):
    source = tf.data.Dataset.from_tensor_slices([1, 3, 2, 5, 4, 6, 1, 9])
    length = source.make_one_shot_iterator().get_next()
    batch = tf.contrib.training.bucket_by_sequence_length(
        length,
        {"row": tf.range(length), "twice": length * 2},
        2,
        [3, 6],
        dynamic_pad=True,
        allow_smaller_final_batch=smaller,
        keep_input=length < 9,
    )
    batches = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            batches.append(plain(session.run(batch)))
    return [batch[1]["row"].shape.as_list(), sorted(batches, key=str)]


@cases({"all": 0, "common": 1})
def vocabulary(minimum, folder):
    texts = ["the CamelCase HTTPServer isn't the end", "end, the well-known Case; a a", ""]
    processor = tf.contrib.learn.preprocessing.VocabularyProcessor(7, minimum)
    rows = list(processor.fit_transform(texts))
    processor.save(f"{folder}/words")
    restored = processor.restore(f"{folder}/words")
    again = list(restored.reverse(restored.transform(["a new end"])))
    return [rows, again, processor.vocabulary_._mapping]


def write_mnist(folder, compress=gzip.compress, suffix=".gz"):
    for part, count in (("train", 7), ("t10k", 2)):
        arrays = {"images-idx3": pixels(count, 2, 2), "labels-idx1": pixels(count) % 10}
        for kind, array in arrays.items():
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            path = Path(folder, f"{part}-{kind}-ubyte{suffix}")
            path.write_bytes(compress(header + array.tobytes()))


@cases({"flat": {"one_hot": True}, "bytes": {"dtype": tf.uint8, "reshape": False}})
def mnist(options, folder):
    from tensorflow.examples.tutorials.mnist import input_data

    write_mnist(folder)
    sets = input_data.read_data_sets(folder, validation_size=2, seed=5, **options)
    arrays = [array for _ in range(5) for array in sets.train.next_batch(3)]
    arrays += [sets.validation.images, sets.test.labels]
    return [[[each.dtype.name, *digest(each)] for each in arrays], sets.train.epochs_completed]
