"""Draws expressions: functions of an `Arithmetic` that give a `Value` of the shape `SHAPE`."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function import Defun

from tests.differential.arithmetic import data, declared_float16, joined

SHAPE = ROWS, COLUMNS = 3, 4

_MOVES = (
    tf.identity,
    lambda x: tf.reverse(x, [1]),
    lambda x: tf.reshape(tf.transpose(x), SHAPE),
)
_KERNEL = np.linspace(-1, 1, 4, dtype=np.float32).reshape(2, 2, 1, 1)


def _on_image(function):
    return lambda x: tf.reshape(function(tf.reshape(x, [1, *SHAPE, 1])), SHAPE)


_UNARY = {
    "grey": (tf.tanh, tf.nn.relu, tf.sigmoid, tf.abs, tf.square, tf.nn.softmax),
    "black": (tf.nn.log_softmax, lambda x: tf.pow(x, 2.0)),
    "16 bits only": (_on_image(lambda x: tf.nn.max_pool(x, [1, 2], [1, 1], "SAME")),),
}


@tf.custom_gradient
def _steep(x):
    return tf.tanh(x), lambda dy: 3 * dy


#: Drawn only without a precision mode.
_OTHERS = (
    _on_image(lambda x: tf.nn.conv2d(x, _KERNEL, 1, "SAME")),
    _on_image(lambda x: tf.nn.max_pool(x, 2, 1, "SAME")),
    _on_image(lambda x: tf.nn.fused_batch_norm(x + 2020, [1.0], [0.0])[0]),
    lambda x: tf.cast(tf.cast(x, tf.float16) * 300 * tf.cast(x, tf.float16), tf.float32),
    lambda x: x + tf.cast(tf.reduce_sum(tf.cast(x, tf.float16) * 2e4), tf.float32),
    lambda x: tf.log(tf.abs(x) * 1e-38),  # Some products are subnormal.
    lambda x: x / tf.reduce_sum(tf.nn.relu(x), 1, keepdims=True),
    lambda x: tf.scan(lambda total, row: tf.tanh(total + row), x),
    lambda x: x + tf.reshape(tf.py_func(np.sign, [tf.stop_gradient(x)], tf.float32), SHAPE),
    _steep,
)
_PRODUCTS = (
    tf.matmul,
    lambda x, w: tf.reshape(
        tf.nn.conv1d(tf.reshape(x, [1, -1, 2]), tf.reshape(w, [-1, 2, 2]), 1, "SAME"), SHAPE
    ),
)
_RISKY = (
    lambda x, ids: tf.unsorted_segment_sum(x, ids, ROWS),
    lambda x, ids: tf.reverse_sequence(x, ids, 1, 0),
    lambda x, ids: x * tf.cast(7 // (ids[0] - 99), tf.float32),
    lambda x, ids: tf.check_numerics(x, "x"),
)


class Expressions:
    """`model` has the inputs and the variables. An expression takes `leaves`, a list of values."""

    def __init__(self, rng, model, *, has_mode, adds, is_risky, is_random):
        self.rng, self.model = rng, model
        self.has_mode, self.adds = has_mode, adds
        self.is_risky, self.is_random = is_risky, is_random
        self.loops_around = 0

    def draw(self, depth):
        if depth <= 0:
            return self.leaf()
        kinds = {self.product: 5, self.bias: 2, self.unary: 3, self.binary: 4, self.scaled: 2}
        kinds |= {self.moved: 1, self.masked: 1, self.cond: 2, self.loop: 1.5, self.call: 1.5}
        kinds |= {self.defun: 1, self.lookup: 2 * self.is_risky}
        if not self.has_mode:
            # Iterations run side by side, and would draw their masks in any order.
            kinds |= {self.other: 3, self.dropout: 2 * (self.is_random and not self.loops_around)}
            kinds |= {self.risky: 2 * self.is_risky, self.half_product: 1.5}
        return self.rng.choices(list(kinds), list(kinds.values()))[0](depth - 1)

    def leaf(self):
        number, kind = self.rng.randrange(1000), self.rng.random()
        if kind < 0.2:
            return self.stored(self.model.memories, SHAPE)
        # The newest leaf, such as a loop's variable, is the likeliest.
        return lambda a, leaves: leaves[-1 if kind < 0.6 else number % len(leaves)]

    def stored(self, variables, shape):
        variable = self.rng.choice(variables)
        array = np.float32([self.rng.gauss(0, 1) for _ in range(np.prod(shape))]).reshape(shape)
        if self.rng.random() < 0.2:
            return lambda a, leaves: a.constant(array)
        return lambda a, leaves: a.variable(variable)

    def product(self, depth):
        x, w = self.draw(depth), self.stored(self.model.kernels, (COLUMNS, COLUMNS))
        return lambda a, leaves: a.apply("white", tf.matmul, x(a, leaves), w(a, leaves))

    def bias(self, depth):
        x, b = self.draw(depth), self.stored(self.model.biases, (COLUMNS,))
        return lambda a, at: a.apply("grey", tf.nn.bias_add, x(a, at), b(a, at), is_sum=True)

    def unary(self, depth):
        x, colour = self.draw(depth), self.rng.choice([*["grey"] * 3, *_UNARY])
        function = self.rng.choice(_UNARY[colour])
        return lambda a, leaves: a.apply(colour, function, x(a, leaves))

    def binary(self, depth):
        x, y = self.draw(depth), self.draw(self.rng.randint(0, depth))
        function = self.rng.choice([tf.subtract, tf.multiply, tf.maximum, *[tf.add] * self.adds])
        kind = {
            "is_sum": function in (tf.add, tf.subtract),
            "carries_mask": function is tf.multiply,
        }
        return lambda a, leaves: a.apply("grey", function, x(a, leaves), y(a, leaves), **kind)

    def scaled(self, depth):
        x, factor = self.draw(depth), self.rng.choice([0.9, 0.1, -1.3, 1e-4, 300, 1e5])
        return lambda a, at: a.apply(
            "grey", tf.multiply, x(a, at), a.constant(factor), carries_mask=True
        )

    def moved(self, depth):
        x, function = self.draw(depth), self.rng.choice(_MOVES)
        return lambda a, leaves: a.move(function, x(a, leaves))

    def masked(self, depth):
        x, y = self.draw(depth), self.leaf()

        def build(a, leaves):
            keeps = a.apply("grey", lambda t: t > 0, y(a, leaves), is_test=True)
            filler = a.constant(np.full(SHAPE, -1e9))
            return a.apply(
                "grey", tf.where, x(a, leaves), filler, condition=keeps, carries_mask=True
            )

        return build

    def lookup(self, depth):
        x, ids = self.draw(depth), self.model.ids
        return lambda a, leaves: a.move(lambda t: tf.gather(t, ids), x(a, leaves), ids)

    def other(self, depth):
        x, function = self.draw(depth), self.rng.choice(_OTHERS)
        return lambda a, leaves: data(a.build(function, x(a, leaves).tensor))

    def half_product(self, depth):
        x, w = self.draw(depth), self.stored(self.model.kernels, (COLUMNS, COLUMNS))
        product = self.rng.choice(_PRODUCTS)

        def expression(a, leaves):
            function = functools.partial(declared_float16, product, on_device=a.on_device)
            return data(a.build(function, x(a, leaves).tensor, w(a, leaves).tensor))

        return expression

    def risky(self, depth):
        x, function = self.draw(depth), self.rng.choice(_RISKY)
        return lambda a, leaves: data(a.build(function, x(a, leaves).tensor, self.model.ids))

    def dropout(self, depth):
        x, seed = self.draw(depth), self.rng.randrange(100)
        drop = functools.partial(tf.nn.dropout, rate=0.3, seed=seed)
        return lambda a, leaves: data(a.build(drop, x(a, leaves).tensor))

    def cond(self, depth):
        branches, switch = [self.draw(depth), self.draw(depth)], self.rng.choice(self.model.flags)

        def build(a, leaves):
            with a.dry():
                kind = joined([branch(a, leaves) for branch in branches])
            bodies = [lambda b=branch: _tensors(b(a, leaves), kind) for branch in branches]

            def run():
                # An optimizer would drop a branch that it proves dead, and a dequeue with it.
                is_first = tf.placeholder_with_default(switch, []) if self.has_mode else switch
                return tf.cond(is_first, *bodies, strict=True)

            return _value(kind, a.build(_waiting(run)))

        return build

    def loop(self, depth):
        start, count = self.draw(self.rng.randint(0, depth)), self.rng.choice([0, 1, 2, 3])
        self.loops_around += 1
        body = self.draw(depth)
        self.loops_around -= 1

        def build(a, leaves):
            first = start(a, leaves)
            with a.dry():
                kind = _settled(first, lambda carried: body(a, [*leaves, carried]))

            def step(index, *tensors):
                result = body(a, [*leaves, _value(kind, tensors)])
                # A body that ignores its variable could let the loop end before an earlier error.
                with tf.control_dependencies([tf.abs(result.tensor)] if self.is_risky else []):
                    return index + 1, *_tensors(result, kind)

            def run():
                # An optimizer drops all that only a loop of no steps needs: a dequeue too.
                end = tf.placeholder_with_default(count, []) if self.has_mode else count
                with tf.control_dependencies([tf.abs(first.tensor)] if self.is_risky else []):
                    begin = tf.constant(0)
                starts = (begin, *_tensors(first, kind))
                return tf.while_loop(lambda i, *_: i < end, step, starts)[1:]

            return _value(kind, a.build(_waiting(run)))

        return build

    def call(self, depth):
        argument, inner = self.draw(self.rng.randint(0, depth)), self.draw(depth)

        def body(a, leaves):
            # Only an optimizer drops an unused argument, and a reference runs without any.
            result = inner(a, leaves)
            return a.apply("grey", tf.maximum, result, leaves[-1]) if self.has_mode else result

        def build(a, leaves):
            given = argument(a, leaves)
            with a.dry():
                kind = body(a, [*leaves, given])

            @tf.function(autograph=False)
            def function(*tensors):
                return _tensors(body(a, [*leaves, _value(given, tensors)]), kind)

            return _value(kind, a.build(_waiting(lambda: function(*_tensors(given, given)))))

        return build

    def defun(self, depth):
        """TensorFlow's C++ differentiates it, unless it has a gradient of its own."""
        x, w = self.draw(depth), self.stored(self.model.kernels, (COLUMNS, COLUMNS))
        has_own_gradient, number = self.rng.random() < 0.5, self.rng.randrange(10**9)
        builds = itertools.count()

        def build(a, leaves):
            given = [x(a, leaves), w(a, leaves)]

            def layer(*tensors, function=tf.matmul):
                operands = (replace(v, tensor=t) for v, t in zip(given, tensors, strict=True))
                return a.apply("white", function, *operands)

            def gradient(x, w, dy):
                transposed = functools.partial(tf.matmul, transpose_b=True)
                dx = a.apply("white", transposed, data(dy), replace(given[1], tensor=w))
                return dx.tensor * 2, tf.ones_like(w)

            def run():
                name, types = f"layer_{number}_{next(builds)}", [tf.float32] * 2
                own = Defun(*types, tf.float32, func_name=f"{name}_back")(gradient)
                decorate = Defun(
                    *types, func_name=name, grad_func=own if has_own_gradient else None
                )
                result = decorate(lambda x, w: layer(x, w).tensor)(*(v.tensor for v in given))
                result.set_shape(SHAPE)
                return result

            with a.dry():
                kind = layer(None, None)
            return replace(kind, tensor=a.build(run))

        return build


def _waiting(build):
    """TensorFlow drops a call's control inputs if an argument has them. Its body would race."""

    def waiting():
        is_inside_waits = tf.get_default_graph()._current_control_dependencies()
        with tf.control_dependencies([tf.no_op()] if is_inside_waits else []):
            return build()

    return waiting


def _settled(first, body):
    """What is known of a loop's variable, in whichever iteration."""
    kind = joined([first])
    for _ in range(4):  # What it depends on is settled before its width is.
        known = joined([first, body(kind)])
        kind = replace(known, width=first.width, is_rounded=first.is_rounded, unrounded=None)
    kind = replace(kind, unrounded=joined([first, kind]).unrounded)
    for _ in range(4):
        kind = joined([kind, first, body(kind)])
    return kind


def _tensors(value, kind):
    return (value.tensor,) if kind.unrounded is None else (value.tensor, value.stored)


def _value(kind, tensors):
    return kind.like(True, True) if tensors is True else kind.like(tensors[0], tensors[-1])
