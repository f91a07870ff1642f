import itertools

import numpy as np
import tensorflow as tf
from tensorflow.contrib import crf

from tests.compat.tf1.contrib.sequence_support import assert_as_in_1_15, each_case


@each_case("crf_")
def test_variables_outputs_and_gradients_are_those_of_tensorflow_1_15(name):
    assert_as_in_1_15(name)


def test_the_probabilities_of_all_paths_sum_to_one_and_decoding_finds_the_likeliest():
    rng = np.random.default_rng(0)
    paths = np.array(list(itertools.product(range(3), repeat=4)))
    scores = np.tile(rng.standard_normal((4, 3)), (len(paths), 1, 1))
    transitions, lengths = rng.standard_normal((3, 3)), [4] * len(paths)
    with tf.Graph().as_default(), tf.Session() as session:
        fed = tf.placeholder_with_default(scores, [None, None, 3])
        likelihood, _ = crf.crf_log_likelihood(fed, paths, lengths, transitions)
        likelihood, (best, _) = session.run([likelihood, crf.crf_decode(fed, transitions, lengths)])
    np.testing.assert_allclose(np.exp(likelihood).sum(), 1)
    np.testing.assert_array_equal(best[0], paths[likelihood.argmax()])
