"""Programs that differentiate with a tape, through control flow, calls and a kept layer."""

import tensorflow as tf

from npu_bridge.estimator.npu.npu_scope import keep_dtype_scope
from tests.differential import arithmetic
from tests.differential.arithmetic import Arithmetic, data
from tests.differential.expressions import ROWS, SHAPE, Expressions
from tests.differential.models import Model, numbers, row_ids
from tests.differential.sides import tensorflow_set_to


def run(rng, side):
    mode = rng.choice([None, *arithmetic.MODES_WITH_GRADIENTS])
    config = side.config(rng, mode)
    with (
        tensorflow_set_to(control_flow_v2=True, gives_inf=bool(mode), fuses_in_calls=not mode),
        side.name_scope(),
        tf.Session(config=config) as session,
    ):
        x, ids = tf.placeholder(tf.float32, SHAPE), tf.placeholder(tf.int32, [ROWS])
        flags = [tf.placeholder(tf.bool, []) for _ in range(2)]
        model = Model(rng, ids, flags, resource_share=1)
        expressions = Expressions(
            rng, model, has_mode=True, adds=not mode, is_risky=False, is_random=False
        )
        expression, keeps_head = expressions.draw(rng.randint(1, 3)), rng.random() < 0.5
        a = Arithmetic(mode, gives_inf=True, on_device=side.on_device)

        def differentiate():
            with tf.GradientTape() as tape:
                tape.watch(x)
                hidden = expression(a, [data(x)])
                if keeps_head:
                    with keep_dtype_scope():
                        head = tf.matmul(hidden.tensor, model.kernels[0])
                else:
                    head = a.apply("white", tf.matmul, hidden, a.variable(model.kernels[0])).tensor
                loss = tf.reduce_mean(tf.tanh(head))
            gradients = tape.gradient(loss, [x, *weights])
            return loss, [tf.convert_to_tensor(g) for g in gradients if g is not None]

        weights = tf.trainable_variables()
        is_inside = rng.random() < 0.4
        fetches = tf.function(differentiate, autograph=False)() if is_inside else differentiate()
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            feeds = {flag: rng.random() < 0.5 for flag in flags}
            side.note("tape", session.run, fetches, feeds | {x: numbers(rng), ids: row_ids(rng)})
