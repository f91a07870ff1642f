"""Horovod's compressors, which convert a tensor for its transfer."""

from __future__ import annotations

import tensorflow.compat.v1 as tf


class NoneCompressor:
    @staticmethod
    def compress(tensor: tf.Tensor) -> tuple[tf.Tensor, tf.DType]:
        return tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: tf.Tensor, ctx: tf.DType) -> tf.Tensor:
        return tf.cast(tensor, ctx)


class FP16Compressor(NoneCompressor):
    @staticmethod
    def compress(tensor: tf.Tensor) -> tuple[tf.Tensor, tf.DType]:
        return tf.cast(tensor, tf.float16) if tensor.dtype.is_floating else tensor, tensor.dtype


class Compression:
    none = NoneCompressor
    fp16 = FP16Compressor
