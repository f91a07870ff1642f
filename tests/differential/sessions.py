"""Programs that call a session themselves, and add to their graph between runs.

Stock TensorFlow must agree with itself, so no program has a race: an update waits for all else in
its run, and a run in which an op may fail takes nothing from an iterator, a queue or a random op.
"""

import contextlib

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from npu_bridge.ops import float_status
from tests.differential import arithmetic
from tests.differential.arithmetic import Arithmetic, Value, data
from tests.differential.expressions import ROWS, SHAPE, Expressions
from tests.differential.models import Model, numbers, row_ids, training_step
from tests.differential.sides import tensorflow_set_to


def run(rng, side):
    mode = rng.choice(list(arithmetic.MODES)) if rng.random() < 0.45 else None
    trains = mode is None or (mode in arithmetic.MODES_WITH_GRADIENTS and rng.random() < 0.7)
    gives_inf = trains and mode is not None
    config = side.config(rng, mode)
    with (
        tensorflow_set_to(
            control_flow_v2=rng.random() < 0.5, gives_inf=gives_inf, fuses_in_calls=mode is None
        ),
        side.name_scope(),
        tf.Session(config=config) as session,
    ):
        program = _Program(rng, side, session, config, mode, trains)
        for _ in range(rng.randint(4, 9)):
            program.act()
        side.note("variables", session.run, tf.global_variables())


class _Program:
    def __init__(self, rng, side, session, config, mode, trains):
        self.rng, self.side, self.session, self.mode, self.trains = rng, side, session, mode, trains
        self.arithmetic = Arithmetic(mode, trains, on_device=side.on_device)
        self.is_risky = rng.random() < 0.5
        self.x = tf.placeholder(tf.float32, SHAPE)
        ids = tf.placeholder(tf.int32, [ROWS])
        self.model = Model(rng, ids, [tf.placeholder(tf.bool, []) for _ in range(2)])
        # TensorFlow's arithmetic optimizer gets x + x wrong in a branch or when x is fed. The two
        # sides do so alike, as test_contracts.py shows, but a reference runs without optimizers.
        rewrites = config.graph_options.rewrite_options
        self.expressions = Expressions(
            rng,
            self.model,
            has_mode=mode is not None,
            adds=mode is None or rewrites.arithmetic_optimization == rewrites.OFF,
            is_risky=self.is_risky,
            is_random=not self.is_risky,
        )
        self.inputs = [data(self.x), *(() if self.is_risky else self._sources())]
        self.values, self.updates = [], []
        self.status = (
            float_status.npu_get_float_status_v2(),
            float_status.npu_clear_float_status_v2(),
        )
        self.initialized = set()
        if self.is_risky and rng.random() < 0.1:
            side.note("too early", session.run, self._new_value().tensor, self._feeds(0))
        self._initialize()
        self._new_value()

    def act(self):
        actions = {self.grow: 3, self.fetch: 4, self.feed_inside: 2, self.store: 2, self.update: 2}
        actions |= {self.train: 3 * self.trains, self.by_callable: 1, self.connect: 1}
        actions |= {self.by_handle: 0.7, self.by_parts: 0.7 * self.is_risky}
        actions |= {self.dead_branch: 0.5 * self.is_risky, self.time_out: 0.05}
        self.rng.choices(list(actions), list(actions.values()))[0]()

    def grow(self):
        self._new_value()
        self.fetch()

    def fetch(self):
        fetches, feeds = self._some_tensors(), self._feeds()
        options = self.rng.choice(
            [None] * 4
            + [tf.RunOptions(), tf.RunOptions(timeout_in_ms=self.rng.randrange(500_000, 600_000))]
            + [tf.RunOptions(trace_level="FULL_TRACE"), tf.RunOptions(inter_op_thread_pool=7)]
        )
        metadata = tf.RunMetadata()
        with self._watching_flag():
            self.side.note("fetch", self.session.run, fetches, feeds, options, metadata)
        self.side.note("is traced", lambda: bool(metadata.step_stats.dev_stats))

    def feed_inside(self):
        """What only the fed tensor needed is then cut off."""
        source, array = self.rng.choice(self.values), numbers(self.rng, odd_share=0.3)
        inner = self.arithmetic.apply("grey", tf.maximum, source, self._product(data(self.x)))
        if self.rng.random() < 0.5:
            inner = self.arithmetic.apply("grey", tf.tanh, data(self.x))
        given = self._old(inner)
        if self.mode or self.side.is_dumped:
            # TensorFlow's optimizer may have an op wait for the one behind a fed argument. The two
            # sides do so alike, as test_contracts.py shows. But a reference runs without
            # optimizers, and they leave a dumped op alone.
            given = self.arithmetic.move(lambda tensor: tf.reverse(tensor, [0]), given)
        outer = self.expressions.draw(2)(self.arithmetic, [given])
        feeds = self._feeds()
        if self.is_risky and self.rng.random() < 0.5:
            del feeds[self.x]
        is_stored, memory = self.rng.random() < 0.3, self.rng.choice(self.model.memories)
        fetch = memory.assign(outer.stored) if is_stored else outer.tensor
        feeds[inner.tensor] = self.arithmetic.round_array(array) if inner.is_rounded else array
        if inner.unrounded is not None:
            feeds[inner.unrounded] = array
        self.side.note("inner feed", self.session.run, fetch, feeds)

    def store(self):
        value, seen = self._draw(), self._awaitable_tensors()
        memory, kind = self.rng.choice(self.model.memories), self.rng.randrange(3)
        with tf.control_dependencies(seen):
            if kind == 2 and self.is_risky:
                update = tf.scatter_add(memory, tf.sort(self.model.ids)[::-1][:1], value.stored[:1])
            else:
                update = (memory.assign_sub if kind else memory.assign)(value.stored)
        self._add_update(update, seen)

    def train(self):
        value, seen = self._draw(), self._awaitable_tensors()
        rows = tf.gather(self.model.memories[0], tf.minimum(tf.abs(self.model.ids), ROWS - 1))
        loss = tf.reduce_mean(tf.tanh(value.tensor) * rows)
        update = training_step(self.rng, loss, seen)
        self._initialize()
        self._add_update(update, [*seen, loss])

    def update(self):
        for fetches in self.rng.sample(self.updates, min(len(self.updates), 2)):
            self.side.note("update", self.session.run, fetches, self._feeds())
            self.side.note("variables", self.session.run, tf.global_variables())

    def by_callable(self):
        feeds, fetches = self._feeds(), self._some_tensors()
        call = self.session.make_callable(fetches, list(feeds))
        self.side.note("callable", call, *feeds.values())
        read = self.session.make_callable(self.model.kernels[0], accept_options=True)
        self.side.note("callable without feeds", read, tf.RunOptions())

    def connect(self):
        """As Keras calls a model on a tensor."""
        feeds, fetches = self._feeds(), self._some_tensors()
        feeds = {key: np.asarray(value) for key, value in feeds.items() if key is not self.x}
        source = tf.identity(self.inputs[-1].tensor if self.inputs[1:] else numbers(self.rng))
        options = config_pb2.CallableOptions(
            feed=[key.name for key in feeds], fetch=[tensor.name for tensor in (*fetches, source)]
        )
        options.tensor_connection.add(from_tensor=source.name, to_tensor=self.x.name)
        call = self.session._make_callable_from_options(options)
        for _ in range(2):
            self.side.note("connected", call, *feeds.values())

    def by_handle(self):
        kept, feeds = tf.get_session_handle(self.rng.choice(self.values).tensor), self._feeds()
        handles = []
        self.side.note("handle", lambda: handles.append(self.session.run(kept, feeds)))
        for handle in handles:
            self.side.note("handle's value", handle.eval)
            feeds = self._feeds() | {self.x: handle}
            self.side.note("fed handle", self.session.run, self._some_tensors(), feeds)

    def by_parts(self):
        """An error would end the whole partial run, sooner or later."""
        first = self.arithmetic.apply("grey", tf.tanh, data(self.x))
        later = tf.placeholder(tf.float32, SHAPE)
        second = self.arithmetic.apply("grey", tf.add, self._product(first), data(later))
        handle = self.session.partial_run_setup([first.tensor, second.tensor], [self.x, later])
        for fetch, feed in ((first, self.x), (second, later)):
            feeds = {feed: numbers(self.rng, odd_share=0.2)}
            self.side.note("part", self.session.partial_run, handle, fetch.tensor, feeds)

    def dead_branch(self):
        value = self.rng.choice(self.values)
        branch = self.rng.choice(tf.raw_ops.Switch(data=value.tensor, pred=self.model.flags[0]))
        fetches = [tf.identity(branch), *self._some_tensors()]
        self.side.note("branch", self.session.run, fetches, self._feeds())

    def time_out(self):
        endless = tf.while_loop(lambda i: i >= 0, lambda i: (i + 1) % 2, [0])
        blocked = self.rng.choice([endless, tf.FIFOQueue(1, tf.int32).dequeue()])
        self.side.note("timeout", self.session.run, blocked, None, tf.RunOptions(timeout_in_ms=20))

    def _sources(self):
        """None of them ever ends."""
        arrays = np.stack(
            [numbers(self.rng, odd_share=0.1) for _ in range(self.rng.randint(4, 30))]
        )
        dataset = tf.data.Dataset.from_tensor_slices(arrays)
        dataset = dataset.map(tf.negative, num_parallel_calls=self.rng.choice([None, 2]))
        if self.rng.random() < 0.5:
            iterator = tf.data.make_one_shot_iterator(dataset.repeat())
        else:
            iterator = tf.data.make_initializable_iterator(dataset.repeat())
            self.session.run(iterator.initializer)
        queue = tf.FIFOQueue(1000, tf.float32, [SHAPE])
        self.session.run(queue.enqueue_many(np.tile(arrays, (20, 1, 1))))
        noise = Value(tf.random_normal(SHAPE, seed=self.rng.randrange(100)), varies=True)
        sources = [data(queue.dequeue()), noise, data(iterator.get_next())]
        return self.rng.sample(sources, self.rng.randint(1, 3))

    def _draw(self):
        leaves = [*self.inputs, *map(self._old, self.values[-3:])]
        self.rng.shuffle(leaves)
        return self.expressions.draw(self.rng.randint(1, 4))(self.arithmetic, leaves)

    def _product(self, value):
        kernel = self.arithmetic.variable(self.rng.choice(self.model.kernels))
        return self.arithmetic.apply("white", tf.matmul, value, kernel)

    def _old(self, value):
        """A gradient would change the loops and calls behind it, which a session has seen."""
        return self.arithmetic.move(tf.stop_gradient, value)

    def _new_value(self):
        self.values.append(self._draw())
        return self.values[-1]

    def _add_update(self, update, seen):
        """The run also computes something with the variables as the update has left them."""
        expression = self.expressions.draw(2)
        references = [k for k in self.model.kernels if k.op.type == "VariableV2"]
        by_data = self.rng.random() < 0.5 and references
        with tf.control_dependencies([update]):
            later = data(tf.identity(self.x))
        # A reference variable is read when its op runs, whatever that op has waited for.
        waits = [] if by_data and self.side.on_device else [update]
        with tf.control_dependencies(waits):
            if by_data:
                kernel = self.arithmetic.variable(references[0])
                after = self.arithmetic.apply("white", tf.matmul, later, kernel)
            else:
                after = expression(self.arithmetic, [later])
        self.updates.append([getattr(update, "op", update), *seen, after.tensor])
        self.update()

    def _initialize(self):
        new = [v for v in tf.global_variables() if v.name not in self.initialized]
        self.session.run(tf.variables_initializer(new))
        self.initialized.update(variable.name for variable in new)

    def _some_tensors(self):
        chosen = self.rng.sample(self.values, self.rng.randint(1, min(len(self.values), 3)))
        return [value.tensor for value in chosen]

    def _awaitable_tensors(self):
        """To wait for a call that TensorFlow inlines is to wait only for its side effects."""
        return list(map(tf.identity, self._some_tensors()))

    def _feeds(self, odd_share=0.2):
        feeds = {flag: self.rng.random() < 0.5 for flag in self.model.flags}
        feeds[self.model.ids] = row_ids(self.rng, odd_share * self.is_risky)
        return feeds | {self.x: numbers(self.rng, odd_share=odd_share)}

    @contextlib.contextmanager
    def _watching_flag(self):
        read, clear = self.status
        self.session.run(clear)
        self.arithmetic.has_overflowed = False
        yield
        if self.mode and not self.trains and not isinstance(self.side.notes[-1][1], str):
            is_raised = self.session.run(read).any() or self.arithmetic.has_overflowed
            self.side.note("overflow flag", bool, is_raised)
