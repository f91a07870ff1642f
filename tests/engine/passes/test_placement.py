import tensorflow as tf

from tests.support import device_session


def test_the_label_of_a_cards_kernel_gets_the_ordinary_one(graph):
    with graph._kernel_label_map({"Unique": "parallel"}):
        distinct, _ = tf.unique([3, 3, 1])
    with device_session() as session:
        assert session.run(distinct).tolist() == [3, 1]
