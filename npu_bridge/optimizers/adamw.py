"""AdamW as a `tf.train.Optimizer`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import brief, count, show
from npu_bridge.compat.tf1.internals import is_resource_variable
from npu_bridge.ops.adamw import operands as operands
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight
from npu_bridge.ops.adamw.update import update_variables

_Pairs = list[tuple[Any, tf.Variable]]
#: Gives each local replica's copy of a value.
_Copies = Callable[[Any], Sequence[Any]]


class _State(NamedTuple):
    """What the optimizer keeps for one variable."""

    var: tf.Variable
    m: tf.Variable
    v: tf.Variable
    decays: bool


class NPUAdamWOptimizer(tf.train.Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019), on the fused kernel::

        m = beta1 m + (1 - beta1) grad
        v = beta2 v + (1 - beta2) grad^2
        update = (m / (1 - beta1^step)) / (sqrt(v / (1 - beta2^step)) + epsilon) + weight_decay var
        var = var - learning_rate update

    The slots ``adam_m`` and ``adam_v`` are float32 for every type of weight. The variable
    ``adam_step`` counts the updates that this optimizer has made, apart from any global step.
    A sparse gradient gives what its dense form gives, so every row moves.

    In a v1 graph it emits only standard ops, and the emulated device swaps the kernel in.

    Args:
        learning_rate: A number, a scalar tensor, or a function that returns one.
        weight_decay: Likewise. It is scaled by the learning rate.
        beta1: The decay rate of m, in [0, 1).
        beta2: The decay rate of v, in [0, 1).
        epsilon: Added after the bias correction and the root.
        exclude_from_weight_decay: Regular expressions. A variable does not decay if one is found
            in its name, taken without ``:0``. One that matches no variable gets a warning.
        maximize: Negate the gradient. Decay still shrinks the weights.
        name: The name scope of the update's ops.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        weight_decay: Any = 0.01,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        exclude_from_weight_decay: Iterable[str | re.Pattern[str]] | str | None = None,
        maximize: bool = False,
        *,
        name: str = "NPUAdamW",
    ) -> None:
        super().__init__(use_locking=False, name=name)
        # In the order of Hyperparameters.
        self._settings = {
            "learning_rate": learning_rate,
            "beta1": beta1,
            "beta2": beta2,
            "weight_decay": weight_decay,
            "epsilon": epsilon,
        }
        for argument, value in self._settings.items():
            if not (tf.is_tensor(value) or callable(value)):
                operands.check_number(argument, value)
        operands.check_switch("maximize", maximize)
        self._maximize = bool(maximize)
        self._exclusions = compile_patterns(exclude_from_weight_decay)
        # By the variable's id. Asking the base class for slots costs more than a small update.
        self._states: dict[int, _State] = {}

    @tf.autograph.experimental.do_not_convert
    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation | None:
        """Update the variables whose gradient is not None, then add 1 to `global_step` if given.

        The base class would update one variable at a time. This hands the kernel all of them.

        Returns:
            The op that does so, or None when executing eagerly.

        Raises:
            TypeError: A variable's type is not supported, or its gradient has another.
            ValueError: There is no gradient, a variable is given twice, or shapes differ.
        """
        pairs = with_gradients(grads_and_vars)
        if not tf.distribute.has_strategy():
            return self._apply(pairs, global_step, name, lambda variable: [variable])
        if (replica := tf.distribute.get_replica_context()) is None:
            raise RuntimeError("Under a strategy, call apply_gradients inside strategy.run.")
        return replica.merge_call(self._apply_sum, (pairs, global_step, name))

    def _apply_sum(self, strategy: Any, pairs: _Pairs, global_step: Any, name: str | None) -> Any:
        """Apply the sum of the replicas' gradients, as TensorFlow's optimizers do."""
        copies = strategy.experimental_local_results
        variables = [strategy.extended.value_container(copies(var)[0]) for _, var in pairs]
        own = [(grad, var) for (grad, _), var in zip(pairs, variables, strict=True)]
        sums = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, own)
        if global_step is not None:
            global_step = strategy.extended.value_container(copies(global_step)[0])
        return self._apply(list(zip(sums, variables, strict=True)), global_step, name, copies)

    def _apply(self, pairs: _Pairs, global_step: Any, name: str | None, copies: _Copies) -> Any:
        with tf.init_scope():
            self._create_slots([var for _, var in pairs])
            counter = self._step_counter(pairs[0][1])

        with tf.name_scope(name, self.get_name()) as scope:
            weights = [weight for pair in pairs for weight in self._weights(*pair, copies)]
            settings = [
                operands.to_scalar(argument, self._call_if_callable(value))
                for argument, value in self._settings.items()
            ]
            updates = update_variables(
                weights,
                Hyperparameters._make([*settings, copies(counter)[0].read_value() + 1]),
                negate_gradient=self._maximize,
                use_kernel=tf.executing_eagerly_outside_functions(),
            )
            with tf.control_dependencies(updates):
                finished = [_constrain(w.var) for w in weights if w.var.constraint is not None]
                finished += map(_increment, copies(counter))
            if global_step is not None:
                with tf.control_dependencies(finished):
                    finished = list(map(_increment, copies(global_step)))
            if tf.executing_eagerly():
                return None
            train_op = tf.group(*finished, name=scope)
        tf.add_to_collection(tf.GraphKeys.TRAIN_OP, train_op)
        return train_op

    def _weights(self, grad: Any, var: tf.Variable, copies: _Copies) -> Iterator[Weight]:
        _, m, v, decays = self._states[id(var)]
        grads = itertools.cycle(copies(grad))
        for own, own_m, own_v, own_grad in zip(*map(copies, (var, m, v)), grads, strict=False):
            dense = operands.to_dense(own_grad, like=own)
            operands.check_like("the gradient", dense, own.name, own)
            yield Weight(own, dense, own_m, own_v, decays)

    def _step_counter(self, var: tf.Variable) -> tf.Variable:
        with tf.name_scope(None):
            return self._create_non_slot_variable(np.int64(0), "adam_step", var)

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        new = [var for var in var_list if id(var) not in self._states]
        if not new:
            return
        for var in new:
            operands.check_weight_type(var.name, var.dtype)
        excluded = []
        for var in new:
            decays = not any(pattern.search(_name_of(var)) for pattern in self._exclusions)
            m, v = self._make_slot(var, "adam_m"), self._make_slot(var, "adam_v")
            self._states[id(var)] = _State(var, m, v, decays)
            excluded += [] if decays else [_name_of(var)]
        if excluded:
            share = f"{len(excluded):,} of {count(len(new), 'variable')}"
            log.info(f"AdamW does not decay {share}: {', '.join(excluded)}.")
        warn_of_unmatched(self._exclusions, [_name_of(each.var) for each in self._states.values()])

    def _make_slot(self, var: tf.Variable, name: str) -> tf.Variable:
        if var.shape.is_fully_defined():
            zeros = tf.zeros_initializer()
            return self._get_or_make_slot_with_initializer(
                var, zeros, var.shape, tf.float32, name, name
            )
        start = var if tf.executing_eagerly() else var.initial_value
        return self._get_or_make_slot(var, tf.zeros(tf.shape(start)), name, name)

    def _get_or_make_slot_with_initializer(
        self, var: Any, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> tf.Variable:
        # Restoring an object-based checkpoint asks for slots of the weight's own type.
        return super()._get_or_make_slot_with_initializer(
            var, initializer, shape, tf.float32, slot_name, slot_name
        )


def compile_patterns(patterns: Any) -> list[re.Pattern[str]]:
    if patterns is None:
        return []
    if isinstance(patterns, str) or not isinstance(patterns, Iterable):
        patterns = [patterns]
    compiled = []
    for pattern in patterns:
        rule = f"exclude_from_weight_decay must hold regular expressions, got {show(pattern)}"
        if not isinstance(pattern, str | re.Pattern):
            raise TypeError(rule)
        try:
            compiled.append(re.compile(pattern))
        except re.error as error:
            raise ValueError(f"{rule}: {brief(error)}") from error
    return compiled


def warn_of_unmatched(patterns: list[re.Pattern[str]], names: list[str]) -> None:
    for pattern in patterns:
        if names and not any(map(pattern.search, names)):
            log.warn_once(
                f"The pattern {show(pattern.pattern)} in exclude_from_weight_decay matches no "
                f"variable. Their names are like {show(names[0])}."
            )


def with_gradients(grads_and_vars: Iterable[tuple[Any, Any]]) -> list[tuple[Any, tf.Variable]]:
    given = list(grads_and_vars)
    pairs: dict[int, tuple[Any, tf.Variable]] = {}
    for grad, var in given:
        if grad is None:
            continue
        if not operands.is_variable(var):
            raise TypeError(
                f"grads_and_vars must pair gradients with tf.Variables, got {show(var)}"
            )
        if id(var) in pairs:
            raise ValueError(f"grads_and_vars must hold a variable once, got {var.name} twice")
        pairs[id(var)] = grad, var
    if not pairs:
        raise ValueError(f"No gradients provided for any variable: {[var for _, var in given]}")
    return list(pairs.values())


def _name_of(var: tf.Variable) -> str:
    return var.name.removesuffix(":0")


def _increment(counter: tf.Variable) -> Any:
    if is_resource_variable(counter):
        return counter.assign_add(1, use_locking=True, read_value=False)
    return tf.assign_add(counter, 1, use_locking=True)


def _constrain(var: tf.Variable) -> Any:
    return var.assign(var.constraint(var.read_value()), read_value=False)
