"""Sequence models whose variables, outputs and gradients must be those of TensorFlow 1.15.

Running this file on TensorFlow 1.15 rewrites sequence_expected.json, so it keeps to Python 3.7.
"""

import functools
import json
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib.rnn.python.ops import rnn_cell as rnn_cells

EXPECTED = Path(__file__).with_name("sequence_expected.json")
CASES = {}
LENGTHS = [4, 2, 1]

rnn, seq2seq, crf = tf.contrib.rnn, tf.contrib.seq2seq, tf.contrib.crf
legacy, cudnn = tf.contrib.legacy_seq2seq, tf.contrib.cudnn_rnn


def cases(table):
    """Make a case of the decorated function for each entry of `table`."""

    def register(function):
        for name, entry in table.items():
            CASES[f"{function.__name__}-{name}"] = functools.partial(function, entry)
        return function

    return register


def numbers(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("f")


def given(name, *shape):
    return tf.constant(numbers(name, shape))


def symbols(name, count, *shape):
    return tf.constant(((numbers(name, shape) + 1) / 2 * count).astype("int32"))


def digest(array):
    """The shape, and a weighted sum that any wrong or misplaced element changes."""
    array = np.nan_to_num(np.clip(np.asarray(array, np.float64), -1e3, 1e3))
    return [str(array.shape), float(f"{np.sum(array * (numbers('', array.shape) + 2)):.6g}")]


def observe(build):
    """Build a graph, give each variable values made from its name, and digest what comes out."""
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # It outlasts the run.
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        outputs = [tf.convert_to_tensor(x) for x in tf.nest.flatten(build())]
        variables = sorted(tf.global_variables(), key=lambda variable: variable.name)
        terms = [tf.sin(x) for x in outputs if x.dtype.is_floating]
        gradients = tf.gradients(terms, variables) if variables else []
        gradients = [
            tf.zeros_like(variables[k]) if x is None else x for k, x in enumerate(gradients)
        ]
        initial = session.run([v.initializer.inputs[1] for v in variables])
        session.run(
            [v.initializer for v in variables],
            {v.initializer.inputs[1]: numbers(v.op.name, v.shape.as_list()) for v in variables},
        )
        values, gradients = session.run([outputs, list(map(tf.convert_to_tensor, gradients))])
    result = {f"output {k}": digest(value) for k, value in enumerate(values)}
    for k, variable in enumerate(variables):
        is_constant = initial[k].min() == initial[k].max()
        start = f"{initial[k].min():.3g}" if is_constant else "random"
        result[f"{variable.op.name} = {start}"] = digest(gradients[k])
    return result


@cases(
    {
        "layer_norm": lambda: rnn.LayerNormBasicLSTMCell(3, norm_gain=2.0, norm_shift=0.5),
        "no_layer_norm": lambda: rnn.LayerNormBasicLSTMCell(3, 0.5, layer_norm=False),
        "nas": lambda: rnn.NASCell(3),
        "nas_projected": lambda: rnn.NASCell(3, num_proj=2, use_bias=True),
        "lstm_block": lambda: rnn.LSTMBlockCell(3),
        "lstm_block_peephole": lambda: rnn.LSTMBlockCell(3, 0.5, 0.3, use_peephole=True),
        "gru_block": lambda: rnn.GRUBlockCell(3),
        "gru_block_v2": lambda: rnn.GRUBlockCellV2(3),
        "output_projection": lambda: rnn.OutputProjectionWrapper(rnn.BasicRNNCell(3), 2, tf.tanh),
        "input_projection": lambda: rnn.InputProjectionWrapper(rnn.BasicRNNCell(3), 4),
        "attention": lambda: rnn.AttentionCellWrapper(rnn.BasicLSTMCell(3), 2, 4, 5),
        "attention_flat": lambda: rnn.AttentionCellWrapper(rnn.GRUCell(3), 3, None, None, 4, False),
        "highway": lambda: rnn.HighwayWrapper(rnn.GRUCell(2)),
        "highway_uncoupled": lambda: rnn.HighwayWrapper(rnn.GRUCell(2), False, 0.5),
        "coupled": lambda: rnn.CoupledInputForgetGateLSTMCell(3, layer_norm=True, norm_gain=2.0),
        "coupled_sharded": lambda: rnn.CoupledInputForgetGateLSTMCell(
            3, True, None, 2, 0.1, 3, 2, 0.5, False
        ),
        "layer_norm_full": lambda: rnn_cells.LayerNormLSTMCell(
            3, True, 0.9, tf.constant_initializer(2), 2, 0.3, layer_norm=True
        ),
        "layer_norm_plain": lambda: rnn_cells.LayerNormLSTMCell(3),
        "grouped": lambda: rnn.GLSTMCell(4, tf.ones_initializer(), 2, 2, activation=tf.sin),
        "update_gate": lambda: rnn.UGRNNCell(3, tf.ones_initializer()),
        "intersection": lambda: rnn.IntersectionRNNCell(3, 3),
        "sru": lambda: rnn.SRUCell(3),
        "independent": lambda: rnn.IndRNNCell(3),
        "independent_gru": lambda: rnn.IndyGRUCell(3),
        "independent_lstm": lambda: rnn.IndyLSTMCell(3, 0.5, tf.nn.relu),
        "stock": lambda: rnn.MultiRNNCell(
            [rnn.LSTMCell(3), rnn.ResidualWrapper(rnn.DropoutWrapper(rnn.GRUCell(3)))]
        ),
    }
)
def rnn_cell(make):
    return tf.nn.static_rnn(make(), tf.unstack(given("x", 2, 3, 2)), dtype=tf.float32)


@cases(
    {
        "attention": lambda: rnn.AttentionCellWrapper(rnn.BasicLSTMCell(3), 2),
        "compiled": lambda: rnn.CompiledWrapper(rnn.GRUCell(3)),
        "coupled": lambda: rnn.CoupledInputForgetGateLSTMCell(3),
        "stacked": lambda: rnn.MultiRNNCell(
            [rnn.GLSTMCell(2), rnn.HighwayWrapper(rnn.SRUCell(2)), rnn.IndyLSTMCell(3)]
        ),
    }
)
def rnn_loop(make):
    x = tf.placeholder_with_default(given("x", 3, 4, 2), [None, None, 2])
    return tf.nn.dynamic_rnn(make(), x, LENGTHS, dtype=tf.float32)


@cases({"1d": rnn.Conv1DLSTMCell, "2d": rnn.Conv2DLSTMCell, "3d": rnn.Conv3DLSTMCell})
def rnn_convolution(kind):
    axes = int(kind.__name__[4])
    shape = [3] * axes + [2]
    cell = kind(input_shape=shape, output_channels=2, kernel_shape=[2] * axes, use_bias=axes > 1)
    skipping = rnn.ConvLSTMCell(axes, shape, 1, [3] * axes, skip_connection=True)
    x = given("x", 2, 2, *shape)
    one_step = skipping(x[0], skipping.zero_state(2, tf.float32))
    return tf.nn.dynamic_rnn(cell, x, dtype=tf.float32), one_step


@cases({"plain": False, "peepholes": True})
def rnn_phased(has_peepholes):
    inputs = tf.cast(given("t", 3, 4, 1), tf.float64), given("x", 3, 4, 2)
    return tf.nn.dynamic_rnn(rnn.PhasedLSTMCell(8, has_peepholes, 0.1), inputs, dtype=tf.float32)


@cases(
    {
        "block": lambda: rnn.LSTMBlockFusedCell(3),
        "static": lambda: rnn.FusedRNNCellAdaptor(rnn.GRUCell(3)),
        "dynamic": lambda: rnn.FusedRNNCellAdaptor(rnn.GRUCell(3), use_dynamic_rnn=True),
    }
)
def rnn_reversed(make):
    x, lengths = given("x", 4, 3, 2), tf.constant(LENGTHS)
    calls = [(x, None), (x, lengths), (tf.unstack(x), lengths)]
    if isinstance(make(), rnn.LSTMBlockFusedCell):
        calls.pop()  # 1.15's takes no list.
    return [
        rnn.TimeReversedFusedRNN(make())(steps, None, tf.float32, given_lengths, f"call_{k}")
        for k, (steps, given_lengths) in enumerate(calls)
    ]


@cases({"whole": None, "ragged": [4, 0, 2]})
def rnn_fused(lengths):
    cell = rnn.LSTMBlockFusedCell(3, use_peephole=True)
    state = rnn.LSTMStateTuple(given("c", 3, 3), given("h", 3, 3))
    steps = tf.unstack(given("x", 4, 3, 2))
    return cell(tf.stack(steps), state, sequence_length=lengths), cell(
        steps[0][None], None, "float"
    )


@cases({"static": False, "dynamic": True})
def rnn_stack(is_dynamic):
    forward, backward = ([rnn.BasicRNNCell(2), rnn.BasicRNNCell(3)] for _ in range(2))
    x = given("x", 3, 4, 2)
    stack = rnn.stack_bidirectional_dynamic_rnn if is_dynamic else rnn.stack_bidirectional_rnn
    inputs = x if is_dynamic else tf.unstack(x, axis=1)
    return stack(
        forward, backward, inputs, dtype=tf.float32, sequence_length=LENGTHS if is_dynamic else None
    )


@cases({"bias": True, "no_bias": False})
def rnn_linear(has_bias):
    from tensorflow.contrib.rnn.python.ops.rnn_cell import _Linear

    parts = [given("a", 2, 3), given("b", 2, 1)]
    return _Linear(parts, 2, has_bias, bias_initializer=tf.ones_initializer())(parts)


@cases({"lstm": cudnn.CudnnCompatibleLSTMCell, "gru": cudnn.CudnnCompatibleGRUCell})
def cudnn_cell(cell):
    outputs = rnn_cell(lambda: cell(3))
    return outputs, [len(variable.name) for variable in tf.global_variables()]  # Their order.


CUDNN_CELLS = {
    "cudnn_lstm": cudnn.CudnnCompatibleLSTMCell,
    "cudnn_gru": cudnn.CudnnCompatibleGRUCell,
    "cudnn_rnn_tanh": rnn.BasicRNNCell,
    "cudnn_rnn_relu": functools.partial(rnn.BasicRNNCell, activation=tf.nn.relu),
}


@cases({f"{name}-{2 - k % 2}": (name, 2 - k % 2) for k, name in enumerate(CUDNN_CELLS)})
def cudnn_stack(entry):
    """The cells into which 1.15, which runs a Cudnn layer only on a GPU, restores one."""
    name, ways = entry
    stacks = [[CUDNN_CELLS[name](3) for _ in range(2)] for _ in range(ways)]
    x = given("x", 4, 3, 2)
    settings = {"sequence_length": LENGTHS, "dtype": tf.float32, "time_major": True}
    with tf.variable_scope(name):
        if ways == 1:
            y, states = tf.nn.dynamic_rnn(rnn.MultiRNNCell(stacks[0]), x, **settings)
        else:
            y, forward, backward = rnn.stack_bidirectional_dynamic_rnn(*stacks, x, **settings)
            states = [forward[0], backward[0], forward[1], backward[1]]
    if name == "cudnn_lstm":
        return y, tf.stack([state.h for state in states]), tf.stack([state.c for state in states])
    return y, tf.stack(states)


@cases({"ragged": (4, LENGTHS), "one_step": (1, [1, 1, 0]), "empty_row": (4, [3, 0, 4])})
def crf_chain(entry):
    steps, lengths = entry[0], tf.constant(entry[1])
    scores = tf.get_variable("scores", [3, steps, 4])
    tags = symbols("tags", 4, 3, steps)
    likelihood, transitions = crf.crf_log_likelihood(scores, tags, lengths)
    allowed = tf.one_hot(tags, 4, True, False) | (given("allowed", 3, steps, 4) > 0)
    partial = crf.crf_multitag_sequence_score(scores, allowed, tf.maximum(lengths, 1), transitions)
    return likelihood, partial, crf.crf_decode(scores, transitions, lengths)


@cases({"long": 6, "one_step": 1})
def crf_viterbi(steps):
    tags, score = crf.viterbi_decode(numbers("x", (steps, 4)), numbers("t", (4, 4)))
    return np.array(tags), score


def attending_cell(kinds, copies=1, **options):
    memory = seq2seq.tile_batch(given("memory", 3, 4, 2), copies)
    lengths = seq2seq.tile_batch(tf.constant(LENGTHS), copies)
    mechanisms = tf.nest.map_structure(lambda kind: kind(3, memory, lengths), kinds)
    return seq2seq.AttentionWrapper(rnn.BasicLSTMCell(3), mechanisms, **options)


@cases(
    {
        "scaled": (functools.partial(seq2seq.LuongAttention, scale=True), {}),
        "normed": (
            functools.partial(seq2seq.BahdanauAttention, normalize=True),
            {"output_attention": False},
        ),
        "both": (
            [seq2seq.LuongAttention, seq2seq.BahdanauAttention],
            {"attention_layer_size": [2, 3]},
        ),
    }
)
def seq2seq_attention(entry):
    cell = attending_cell(entry[0], alignment_history=True, **entry[1])
    start = cell.zero_state(3, tf.float32).clone(
        cell_state=rnn.LSTMStateTuple(given("c", 3, 3), given("h", 3, 3))
    )
    helper = seq2seq.TrainingHelper(given("x", 3, 3, 2), [2, 3, 0])
    decoder = seq2seq.BasicDecoder(cell, helper, start, tf.layers.Dense(4))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, impute_finished=True)
    history = tf.nest.map_structure(lambda array: array.stack(), state.alignment_history)
    return outputs, state._replace(alignment_history=history), lengths


@cases(
    {
        "greedy": lambda table: seq2seq.GreedyEmbeddingHelper(table, [0, 1, 2], 3),
        "cold_sample": lambda table: seq2seq.SampleEmbeddingHelper(table, [0, 1, 2], 3, 1e-6),
        "never_scheduled": lambda table: seq2seq.ScheduledEmbeddingTrainingHelper(
            given("x", 4, 3, 2), LENGTHS, table, 0.0, time_major=True
        ),
        "inference": lambda table: seq2seq.InferenceHelper(
            lambda y: y[:, :2], [2], tf.float32, table[:3], lambda y: y[:, 0] > 0, tf.tanh
        ),
    }
)
def seq2seq_helper(make):
    helper = make(tf.get_variable("table", [5, 2]))
    decoder = seq2seq.BasicDecoder(rnn.BasicRNNCell(5), helper, given("h", 3, 5))
    return seq2seq.dynamic_decode(decoder, output_time_major=True, maximum_iterations=5)


@cases({f"end_{end}": (end, penalty) for end, penalty in ((0, 0.0), (1, 0.7), (3, 2.0))})
def seq2seq_beam(entry):
    cell = attending_cell(seq2seq.BahdanauAttention, copies=3)
    table, start = tf.get_variable("table", [5, 2]), cell.zero_state(9, tf.float32)
    decoder = seq2seq.BeamSearchDecoder(
        cell, table, [0, 1, 2], entry[0], start, 3, tf.layers.Dense(5), entry[1]
    )
    results = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    return tf.nest.map_structure(tf.stop_gradient, results)


@cases({"fixed_sizes": [9, 4, 2], "any_length": [9, None, 2], "any_batch": [None, 4, 2]})
def seq2seq_beam_history(shape):
    memory = tf.placeholder_with_default(seq2seq.tile_batch(given("memory", 3, 4, 2), 3), shape)
    mechanism = seq2seq.BahdanauAttention(3, memory)
    cell = seq2seq.AttentionWrapper(rnn.BasicLSTMCell(3), mechanism, alignment_history=True)
    rows = shape[0] or tf.shape(memory)[0]
    table, start = tf.get_variable("table", [5, 2]), cell.zero_state(rows, tf.float32)
    tokens = tf.range(rows // 3)
    decoder = seq2seq.BeamSearchDecoder(cell, table, tokens, 1, start, 3, tf.layers.Dense(5))
    history = seq2seq.dynamic_decode(decoder, maximum_iterations=5)[1].cell_state.alignment_history
    is_array = isinstance(history, tf.TensorArray)
    return int(is_array), tf.stop_gradient(history.stack() if is_array else history)


@cases(
    {
        "gather_tree": lambda: seq2seq.gather_tree(
            symbols("ids", 6, 5, 4, 3), symbols("parents", 3, 5, 4, 3), [5, 3, 0, 9], 2
        ),
        "hardmax": lambda: seq2seq.hardmax(given("x", 3, 4)),
        "monotonic": lambda: [
            seq2seq.monotonic_attention(abs(given("p", 2, 4)), abs(given("a", 2, 4)), mode)
            for mode in ("recursive", "parallel", "hard")
        ],
    }
)
def seq2seq_function(compute):
    return compute()


@cases({f: f for f in ("1100", "1000", "0100", "0000", "0011", "0010", "0001", "1001", "0110")})
def seq2seq_loss(flags):
    weights = tf.sequence_mask([3, 2, 0], 4, tf.float32) * abs(given("weights", 3, 4))
    logits = tf.get_variable("logits", [3, 4, 5])
    return seq2seq.sequence_loss(logits, symbols("y", 5, 3, 4), weights, *(f == "1" for f in flags))


def steps_of(name):
    return tf.unstack(given(name, 3, 2, 2))


def ids_of(name):
    return tf.unstack(symbols(name, 5, 3, 2))


def attend(cell, **options):
    state = cell.zero_state(2, tf.float32)
    return legacy.attention_decoder(steps_of("x"), state, given("m", 2, 4, 3), cell, **options)


def translate(model, cell, **options):
    return model(ids_of("x"), ids_of("y"), cell, 5, 6, 3, **options)


@cases(
    {
        "loop": lambda cell: legacy.rnn_decoder(
            steps_of("x"), cell.zero_state(2, tf.float32), cell, lambda y, i: y * i
        ),
        "basic": lambda cell: legacy.basic_rnn_seq2seq(steps_of("x"), steps_of("y"), cell),
        "attention": attend,
        "two_heads": functools.partial(
            attend, output_size=4, num_heads=2, initial_state_attention=True
        ),
        "embedding": functools.partial(translate, legacy.embedding_rnn_seq2seq),
        "projected": lambda cell: translate(
            legacy.embedding_rnn_seq2seq,
            cell,
            output_projection=(given("w", 2, 6), given("b", 6)),
            feed_previous=True,
        ),
        "switched": lambda cell: translate(
            legacy.embedding_attention_seq2seq, cell, feed_previous=tf.constant(True)
        ),
    }
)
def legacy_decoder(decode):
    return decode(rnn.BasicLSTMCell(2))


@cases({"mean": False, "per_example": True})
def legacy_buckets(per_example):
    def model(source, target):
        return legacy.embedding_attention_seq2seq(source, target, rnn.BasicRNNCell(2), 5, 5, 2)

    weights = tf.unstack(abs(given("weights", 3, 2)))
    sequences = (ids_of("x"), ids_of("y"), ids_of("z"), weights)
    return legacy.model_with_buckets(*sequences, [(1, 2), (3, 3)], model, None, per_example)[1]


if __name__ == "__main__":
    assert tf.__version__.startswith("1.15"), "Only TensorFlow 1.15 may write the expected values."
    lines = [f'"{name}": {json.dumps(observe(build))}' for name, build in CASES.items()]
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
