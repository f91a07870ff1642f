import pytest
from tensorflow.contrib import legacy_seq2seq

from tests.compat.tf1.contrib.sequence_support import assert_as_in_1_15, each_case


@each_case("legacy_")
def test_variables_outputs_and_gradients_are_those_of_tensorflow_1_15(name):
    assert_as_in_1_15(name)


def test_a_loss_needs_lists_of_one_length():
    with pytest.raises(ValueError, match="same length, got 1, 0 and 0"):
        legacy_seq2seq.sequence_loss([None], [], [])
