"""Programs of TensorFlow 2, run on stock TensorFlow and on the device. It needs eager execution."""

import json
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from npu_bridge import engine
from npu_bridge.compat import function_calls
from npu_bridge.eager.loops import LoopWatcher
from npu_bridge.engine.functions import FunctionSessions
from npu_bridge.options import Options
from tests.differential.arithmetic import declared_float16
from tests.differential.notes import Notes, first_difference

WIDTH = 4
_STOCK_CALL = AtomicFunction.call_flat


@tf.custom_gradient
def _steep(x):
    return tf.tanh(x), lambda dy: 3 * dy


def _convolve(x):
    image = tf.nn.conv2d(x[None, :, :, None], tf.fill([2, 2, 1, 1], 0.3), 1, "SAME")
    return tf.nn.max_pool(image, 2, 1, "SAME")[0, :, :, 0]


_UNARY = (
    *(tf.tanh, tf.nn.relu, tf.sigmoid, tf.abs, tf.nn.softmax, tf.identity, _steep, _convolve),
    lambda x: x[:, ::-1],
    lambda x: tf.cast(tf.cast(x, tf.float16), tf.float32),
    lambda x: tf.scan(lambda total, row: tf.tanh(total + row), x),
    lambda x: tf.map_fn(tf.sin, x),
    lambda x: x + tf.reshape(tf.numpy_function(np.sign, [x], x.dtype, stateful=False), tf.shape(x)),
)


class Program:
    """Draws functions of rows and a flag, over two variables. One kind of program is a method."""

    def __init__(self, rng, side, on_device):
        self.rng, self.note, self.on_device = rng, side.note, on_device
        self.weights = [tf.Variable(self.rows(WIDTH)), tf.Variable(self.rows(1)[0])]

    def rows(self, count=3):
        return tf.constant([[self.rng.uniform(-1, 1) for _ in range(WIDTH)] for _ in range(count)])

    def inputs(self):
        return self.rows(self.rng.choice([3, 3, 1, 5])), tf.constant(self.rng.random() < 0.5)

    def expression(self, depth):
        kernel, bias = self.weights
        if depth == 0:
            plain = [lambda x, _: x @ kernel, lambda x, _: x + bias]
            return self.rng.choice([*plain * 3, self.half_product])
        f, g = self.expression(depth - 1), self.expression(self.rng.randrange(depth))
        unary, count = self.rng.choice(_UNARY), self.rng.randint(0, 3)

        def loop(x, flag):
            body = lambda i, y: (i + 1, tf.ensure_shape(tf.tanh(f(y, flag)), x.shape))  # noqa: E731
            return tf.while_loop(lambda i, _: i < count, body, (0, x))[1]

        return self.rng.choice(
            [
                *[lambda x, flag: tf.ensure_shape(unary(f(x, flag)), x.shape)] * 3,
                lambda x, flag: f(x, flag) * tf.tanh(g(x, flag)),
                lambda x, flag: g(f(x, flag), flag),
                lambda x, flag: tf.cond(flag, lambda: f(x, flag), lambda: g(x, flag)),
                loop,
                tf.function(f, autograph=False),
            ]
        )

    def half_product(self, x, _):
        return declared_float16(tf.matmul, x, self.weights[0], on_device=self.on_device)

    def draw(self):
        return self.expression(self.rng.randint(1, 3))

    def traced(self, function):
        return tf.function(function, autograph=False, reduce_retracing=self.rng.random() < 0.3)

    def training(self, model):
        def step(x, flag):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_mean(tf.tanh(model(x, flag)))
            gradients = tape.gradient(loss, [*self.weights, x], unconnected_gradients="zero")
            for weight, gradient in zip(self.weights, gradients, strict=False):
                weight.assign_sub(0.1 * gradient)
            return loss, gradients

        return step

    def call(self, label, function):
        for _ in range(3):
            self.note(label, function, *self.inputs())

    def retracing(self):
        self.call("call", self.traced(self.draw()))

    def tape_inside(self):
        self.call("tape inside", self.traced(self.training(self.draw())))

    def tape_outside(self):
        self.call("tape outside", self.training(self.traced(self.draw())))

    def seeded_random(self):
        model, seed = self.draw(), self.rng.randint(1, 99)
        self.call("random", self.traced(lambda x, b: tf.nn.dropout(model(x, b), 0.5, seed=seed)))

    def errors(self):
        model = self.draw()
        function = self.traced(lambda x, flag: tf.gather(model(x, flag), tf.where(flag, 0, 4)))
        self.call("gather", function)

    def threads(self):
        function = self.traced(self.draw())
        inputs = [self.inputs() for _ in range(6)]
        with ThreadPoolExecutor(3) as pool:
            self.note("threads", lambda: list(pool.map(lambda pair: function(*pair), inputs)))

    def datasets(self):
        step, flag = self.training(self.draw()), self.inputs()[1]
        rows = tf.data.Dataset.from_tensor_slices(self.rows(10))
        batches = rows.map(tf.sin).batch(2, drop_remainder=True)

        def add_loss(total, x):
            return total + step(x, flag)[0]

        def take(iterator, count):
            body = lambda i, total: (i + 1, add_loss(total, next(iterator)))  # noqa: E731
            return tf.while_loop(lambda i, _: i < count, body, (0, 0.0))

        if self.rng.random() < 0.3:
            self.note("reduce", self.traced(lambda: batches.reduce(0.0, add_loss)))
            return
        function, iterator = self.traced(take), iter(batches)
        for _ in range(3):  # The input may end.
            self.note("iterator", function, iterator, tf.constant(self.rng.randint(1, 3)))

    def keras(self):
        rng, layers = self.rng, keras.layers
        keras.utils.set_random_seed(rng.randrange(1000))
        choices = [
            lambda: [layers.Dense(WIDTH, "tanh")],
            lambda: [layers.BatchNormalization()],
            lambda: [layers.LayerNormalization()],
            lambda: [layers.Dropout(0.3, seed=1)],
            lambda: [layers.RepeatVector(2), layers.SimpleRNN(WIDTH)],
            lambda: [layers.RepeatVector(2), layers.Conv1D(WIDTH, 2), layers.Flatten()],
        ]
        hidden = [layer for _ in range(2) for layer in rng.choice(choices)()]
        model = keras.Sequential([keras.Input([WIDTH]), *hidden, layers.Dense(WIDTH)])
        optimizer = rng.choice([keras.optimizers, keras.optimizers.legacy]).SGD(0.1, 0.9)
        model.compile(optimizer, "mse", steps_per_execution=rng.choice([1, 2]))
        x, y, quietly = self.rows(7), self.rows(7), {"batch_size": 3, "verbose": 0}
        self.note("fit", lambda: model.fit(x, y, epochs=2, shuffle=False, **quietly).history)
        self.note("evaluate", model.evaluate, x, y, **quietly)
        self.note("predict", model.predict, x, **quietly)
        self.note("model", model.get_weights)


_KINDS = {
    Program.retracing: 3,
    Program.tape_inside: 4,
    Program.tape_outside: 4,
    Program.seeded_random: 2,
    Program.errors: 1,
    Program.threads: 2,
    Program.datasets: 3,
    Program.keras: 1,
}


def _options(rng, folder):
    dump = {"dump_path": folder, "dump_data": "stats"}
    observed = [
        {**dump, "enable_dump": True, "dump_step": "1"},
        {**dump, "enable_dump_debug": True},
        {"profiling_mode": True, "profiling_options": json.dumps({"output": folder})},
    ]
    return Options(**rng.choice(observed + [{}] * 7))


def _run(seed, on_device):
    side, rng = Notes(), random.Random(seed)
    tf.random.set_seed(seed)
    program = Program(rng, side, on_device)
    rng.choices(list(_KINDS), list(_KINDS.values()))[0](program)
    side.note("weights", lambda: [weight.numpy() for weight in program.weights])
    return side


def difference(seed):
    """A description of where the two first disagree, or None."""
    engine.record_gradients()
    # Leaving the block also undoes the interception.
    with (
        mock.patch.object(AtomicFunction, "call_flat", _STOCK_CALL),
        tempfile.TemporaryDirectory() as folder,
    ):
        options = _options(random.Random(f"form {seed}"), folder)
        # TensorFlow cannot fuse or reorder dumped ops, so the stock side must not do that either.
        rewrites = False if options.enable_dump or options.enable_dump_debug else None
        tf.config.optimizer.set_experimental_options(
            {"remapping": rewrites, "arithmetic_optimization": rewrites}
        )
        stock = _run(seed, on_device=False)
        sessions = FunctionSessions(options, LoopWatcher)
        function_calls.intercept(sessions.open_runner)
        device = _run(seed, on_device=True)
        sessions.shared.close()
    found = first_difference(stock, device)
    return found and f"Program {seed} differs at {found}"
