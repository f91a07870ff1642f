import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.compat.gradient_records import GRADIENT_TAG
from npu_bridge.compat.tf1 import internals
from npu_bridge.compat.tf1.portable.gaps import gaps_in
from npu_bridge.npu_init import npu_config_proto
from tests.compat.tf1.portable import models

Dataset, experimental = tf.data.Dataset, tf.data.experimental
MATRIX = np.arange(9, dtype="float32").reshape(3, 3)
PIXELS = np.arange(12, dtype="uint8").reshape(2, 2, 3)
BMP = bytes.fromhex(
    "424d3a0000000000000036000000280000000100000001000000010018000000000004000000"
    + "00" * 16
    + "01020300"
)
CONTEXT = {"length": tf.FixedLenFeature([], tf.int64)}
LISTS = {
    "steps": tf.FixedLenSequenceFeature([], tf.int64),
    "absent": tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
}


def first_batch(rows):
    return experimental.get_single_element(rows.batch(4).take(1))


def dense(parsed):
    return [getattr(part, "values", part) for part in tf.nest.flatten(parsed)]


def batch_norm():
    ones, x = tf.ones([3]), tf.to_float(PIXELS[None])
    return tf.nn.fused_batch_norm(x, ones, ones, 2 * ones, 3 * ones, is_training=True)


def segment_gradient():
    x = tf.constant(MATRIX)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sparse.segment_sum(x, [0, 2, 2], np.array([0, 0, 1], "int64")) ** 2
    return y, tape.gradient(y, x)


def embedding():
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], np.array([2, 0, 2], "int64"), [2, 2])
    return tf.nn.embedding_lookup_sparse(tf.constant(MATRIX), ids, None, combiner="mean")


CASES = {
    "diag": lambda: tf.linalg.diag(MATRIX, k=1),
    "diag_part": lambda: tf.linalg.diag_part(MATRIX, k=(-1, 1), align="LEFT_LEFT"),
    "set_diag": lambda: tf.linalg.set_diag(MATRIX, [7.0, 8, 9]),
    "uniform": lambda: tf.random.stateless_uniform([5], [1, 2]),
    "integers": lambda: tf.random.stateless_uniform([5], np.array([1, 2]), 3, 99, tf.int32),
    "normal": lambda: tf.random.stateless_normal(np.array([5]), [1, 2]),
    "truncated": lambda: tf.random.stateless_truncated_normal([5], [1, 2]),
    "in a function": lambda: first_batch(Dataset.range(4).map(lambda i: tf.eye(2 + 0 * i))),
    "options": lambda: first_batch(
        Dataset.range(2).flat_map(lambda i: Dataset.range(3).with_options(tf.data.Options()))
    ),
    "interleave": lambda: first_batch(
        Dataset.range(4).apply(experimental.parallel_interleave(Dataset.range, 2))
    ),
    "example": lambda: dense(tf.parse_single_example(models.example(2), models.FEATURES)),
    "examples": lambda: dense(tf.parse_example(models.EXAMPLES, models.FEATURES)),
    "sequence": lambda: tf.parse_single_sequence_example(
        models.sequence_example(3), CONTEXT, LISTS
    ),
    "sequences": lambda: tf.io.parse_sequence_example(
        list(map(models.sequence_example, (1, 3))), CONTEXT, LISTS
    ),
    "png": lambda: tf.image.decode_image(tf.image.encode_png(PIXELS), 1),
    "jpeg": lambda: tf.image.decode_image(tf.image.encode_jpeg(PIXELS)),
    "float png": lambda: tf.image.decode_image(
        tf.image.encode_png(PIXELS.astype("uint16") * 999), dtype=tf.float32
    ),
    "float jpeg": lambda: tf.image.decode_image(tf.image.encode_jpeg(PIXELS), dtype=tf.float32),
    "bincount": lambda: tf.bincount([0, 3, 3], MATRIX[1], minlength=6),
    "cross": lambda: dense(
        tf.sparse.cross([tf.constant([[1, 2]], tf.int64), tf.constant([["a"]])])
    ),
    "enumerate": lambda: first_batch(Dataset.range(3, 9).enumerate()),
    "bmp": lambda: tf.image.decode_image(BMP),
    "gif": lambda: tf.image.decode_image(models.GIF),
    "still gif": lambda: tf.image.decode_image(models.GIF, 3, expand_animations=False),
    "batch norm": batch_norm,
    "segments": segment_gradient,
    "embedding": embedding,
}


def run(graph_def, names, config=None):
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        return session.run(names)


@pytest.mark.parametrize("name", CASES)
def test_the_older_form_computes_what_eager_tensorflow_does(name):
    with internals.eager_mode():
        expected = [np.asarray(value) for value in tf.nest.flatten(CASES[name]())]
    with tf.Graph().as_default() as graph:
        names = [tensor.name for tensor in tf.nest.flatten(CASES[name]())]
    written = graph.as_graph_def(add_shapes=True)

    assert gaps_in(written) == {}
    assert [node.name for node in written.node] == [op.name for op in graph.get_operations()]
    for actual, value in zip(run(written, names), expected, strict=True):
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual, value, 1e-6, strict=True)
        else:
            np.testing.assert_array_equal(actual, value, strict=True)


@pytest.mark.parametrize(
    ("build", "gap"),
    [
        (lambda: tf.linalg.diag_part(MATRIX, k=(-1, 1)), "the op MatrixDiagPartV3"),
        (lambda: tf.nn.top_k(MATRIX, index_type=tf.int64), "the attribute index_type of TopKV2"),
        (lambda: tf.constant(1, tf.uint32) * 2, "Mul with T=uint32"),
        (
            lambda: tf.nn.max_pool(MATRIX[None, ..., None], 2, 1, [[0, 0]] * 4),
            "the attribute explicit_paddings of MaxPool",
        ),
        (
            lambda: tf.parse_example(models.EXAMPLES, {"ids": tf.io.RaggedFeature(tf.int64)}),
            "the op ParseExampleV2",
        ),
        (
            lambda: tf.random.stateless_normal([2], [1, 2], alg="threefry"),
            "the op StatelessRandomNormalV2",
        ),
    ],
)
def test_what_has_no_older_form_stays_and_is_named(build, gap):
    with tf.Graph().as_default() as graph:
        build()

    assert gap in gaps_in(graph.as_graph_def())


def test_tags_survive_and_the_graph_itself_is_unchanged():
    with tf.Graph().as_default() as graph:
        x = tf.constant(MATRIX)
        (gradient,) = tf.gradients(tf.linalg.diag_part(x @ x), x)
    written = graph.as_graph_def()

    def tags(nodes):
        return {n.name: n.attr[GRADIENT_TAG].s for n in nodes if GRADIENT_TAG in n.attr}

    assert tags(written.node) == tags(op.node_def for op in graph.get_operations()) != {}
    assert "MatrixDiagV3" in {op.type for op in graph.get_operations()}
    np.testing.assert_equal(run(written, gradient.name, npu_config_proto()), 2 * MATRIX.T)


@pytest.mark.parametrize("add_shapes", [False, True])
def test_a_graph_imports_its_own_functions_again(add_shapes):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        y = CASES["in a function"]()
        written = graph.as_graph_def(add_shapes=add_shapes)
        (again,) = tf.import_graph_def(written, return_elements=[y.name])

        np.testing.assert_equal(*session.run([y, again]))
        assert gaps_in(written) == {}


def test_an_export_keeps_the_defaults_that_1_15_requires():
    with tf.Graph().as_default():
        tf.ragged.constant([[1], [2, 3]])._to_variant(name="packed")
        meta = tf.train.export_meta_graph(strip_default_attrs=True)

    (node,) = (node for node in meta.graph_def.node if node.op == "RaggedTensorToVariant")
    assert "Tsplits" in node.attr


def test_what_the_kernels_and_shapes_of_1_15_refuse_is_left_out():
    with tf.Graph().as_default() as graph:
        tf.data.TFRecordDataset("records").make_initializable_iterator()
        x = tf.placeholder(tf.float32, [2, 4, 4, 3])
        y = tf.layers.batch_normalization(x, training=True, name="training")
        y = tf.layers.batch_normalization(tf.keras.layers.LayerNormalization()(y), name="fixed")
        tf.gradients(y, x)
    written = graph.as_graph_def(add_shapes=True)
    nodes = {node.name: node for node in written.node}
    fused = [node.name for node in written.node if node.op == "FusedBatchNormV3"]
    statistics = nodes["training/FusedBatchNormV3"].input[3:]
    shapes = nodes["gradients/fixed/FusedBatchNormV3_grad/FusedBatchNormGradV3"].attr[
        "_output_shapes"
    ]

    (size,) = (n for f in written.library.function for n in f.node_def if n.name == "buffer_size")

    assert fused == ["training/FusedBatchNormV3", "fixed/FusedBatchNormV3"]
    assert [graph.get_tensor_by_name(f"{name}:0").shape for name in statistics] == [[0], [0]]
    assert [shape.unknown_rank for shape in shapes.list.shape] == [False] * 3 + [True] * 2
    assert tf.make_ndarray(size.attr["value"].tensor) == 256 * 1024


def test_a_partitioned_resource_variable_is_saved_with_older_ops():
    with tf.Graph().as_default() as graph:
        tf.get_variable("v", [4], partitioner=tf.fixed_size_partitioner(2), use_resource=True)
        meta = tf.train.Saver().export_meta_graph()

    assert "DisableCopyOnRead" in {op.type for op in graph.get_operations()}
    assert gaps_in(meta.graph_def) == {}


def test_eager_functions_keep_todays_ops():
    with internals.eager_mode():
        parse = tf.function(lambda: tf.parse_example(models.EXAMPLES, models.FEATURES))
        written = parse.get_concrete_function().graph.as_graph_def()

    assert "the op ParseExampleV2" in gaps_in(written)
