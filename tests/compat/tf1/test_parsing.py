import tensorflow.compat.v1 as tf


def test_examples_of_unknown_shape_parse_to_features_with_a_rank():
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, 2]))
    example = tf.train.Example(features=tf.train.Features(feature={"ids": feature}))
    with tf.Graph().as_default(), tf.Session() as session:
        serialized = tf.placeholder(tf.string)
        ids = tf.parse_example(serialized, {"ids": tf.FixedLenFeature([2], tf.int64)})["ids"]

        assert ids.shape.as_list() == [None, 2]
        assert session.run(ids, {serialized: [example.SerializeToString()]}).tolist() == [[1, 2]]
