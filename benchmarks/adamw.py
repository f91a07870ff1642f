"""AdamW in place, against the memory limit and its peers: ``python -m benchmarks.adamw``."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.harness import IS_FULL, in_turn, report, timer
from npu_bridge.ops import apply_adam_w
from npu_bridge.optimizers import NPUAdamWOptimizer

SIZE = 16 * 1024**2
LR, BETA1, BETA2, DECAY, EPSILON = 1e-2, 0.9, 0.999, 0.01, 1e-3
HAS_TORCH = importlib.util.find_spec("torch") is not None

Arrays = list[np.ndarray]
#: Takes one step, and gives the present value of the first weight.
Contender = tuple[Callable[[], object], Callable[[], Any]]


def normal(shapes: list[tuple[int, ...]], seed: int) -> Arrays:
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def tensorflow_form(
    update: Callable[..., object], var: Any, grad: Any, dtype: Any, **how: Any
) -> Contender:
    var, grad = tf.Variable(tf.cast(var, dtype)), tf.cast(grad, dtype)
    m, v = tf.Variable(tf.zeros_like(var)), tf.Variable(tf.zeros_like(var))

    @tf.function(**how)
    def step(grad: tf.Tensor) -> None:
        update(var, grad, m, v)

    return lambda: step(grad), lambda: tf.cast(var, tf.float32).numpy()


def ours(var: Any, grad: Any, m: Any, v: Any) -> None:
    apply_adam_w(var, grad, m, v, LR, BETA1, BETA2, DECAY, EPSILON)


def standard_ops(var: Any, grad: Any, m: Any, v: Any) -> None:
    weight, g = tf.cast(var, tf.float32), tf.cast(grad, tf.float32)
    new_m = BETA1 * tf.cast(m, tf.float32) + (1 - BETA1) * g
    new_v = BETA2 * tf.cast(v, tf.float32) + (1 - BETA2) * g * g
    update = new_m / (1 - BETA1) / (tf.sqrt(new_v / (1 - BETA2)) + EPSILON) + DECAY * weight
    for variable, value in ((var, weight - LR * update), (m, new_m), (v, new_v)):
        variable.assign(tf.cast(value, variable.dtype))


def adam_and_decay(var: Any, grad: Any, m: Any, v: Any) -> None:
    var.assign_sub(var * (LR * DECAY))
    numbers = {"beta1_power": BETA1, "beta2_power": BETA2, "lr": LR, "beta1": BETA1, "beta2": BETA2}
    numbers["epsilon"] = EPSILON * (1 - BETA2) ** 0.5  # It adds epsilon before the correction.
    scalars = {name: tf.constant(value, var.dtype) for name, value in numbers.items()}
    tf.raw_ops.ResourceApplyAdam(var=var.handle, m=m.handle, v=v.handle, grad=grad, **scalars)


def pytorch(weights: Arrays, grads: Arrays, dtype: str) -> Contender:
    import torch

    parameters = [torch.nn.Parameter(torch.tensor(w, dtype=getattr(torch, dtype))) for w in weights]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = torch.tensor(grad, dtype=parameter.dtype)
    optimizer = torch.optim.AdamW(parameters, LR, (BETA1, BETA2), EPSILON, DECAY, fused=True)
    return optimizer.step, lambda: parameters[0].detach().float().numpy()


def memory_limit(var: np.ndarray, grad: np.ndarray) -> Callable[[], object]:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("move_bytes.cc"), f"{folder}/move.so"
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CXX", "g++"), *flags, source, "-o", library], check=True)
        move_bytes = ctypes.CDLL(library).move_bytes
    arrays = [var.copy(), grad, var.copy(), var.copy()]
    return lambda: move_bytes(
        *(a.ctypes.data_as(ctypes.c_void_p) for a in arrays), ctypes.c_int64(SIZE)
    )


def race(
    contenders: dict[str, Contender], tolerance: float, **others: Any
) -> dict[str, list[float]]:
    """Check that one step of each gives the same weights, then time them."""
    results = {name: (step(), read())[1] for name, (step, read) in contenders.items()}
    for name, result in results.items():
        error = np.mean(np.abs(result - results["ours"]))
        if not error < tolerance:
            raise AssertionError(f"{name} disagrees with ours, by {error} on average")
    steps = {name: step for name, (step, _) in contenders.items()} | others
    return in_turn({name: timer(step) for name, step in steps.items()})


def one_array(dtype: str) -> None:
    (var,), (grad,) = normal([(SIZE,)], 0), normal([(SIZE,)], 1)
    var /= 16  # So that a step is larger than bfloat16's spacing.
    stock = {
        "standard ops": tensorflow_form(standard_ops, var, grad, dtype),
        "XLA": tensorflow_form(standard_ops, var, grad, dtype, jit_compile=True),
        "ApplyAdam": tensorflow_form(adam_and_decay, var, grad, dtype),
    }
    contenders = {"ours": tensorflow_form(ours, var, grad, dtype), **stock}
    if dtype == "bfloat16":
        del contenders["ApplyAdam"], stock["ApplyAdam"]  # 0.999 is 1 there, and it gives NaN.
    if HAS_TORCH:
        contenders["PyTorch"] = pytorch([var], [grad], dtype)
    limit = {"limit": memory_limit(var, grad)} if dtype == "float32" else {}
    times = race(contenders, LR / 10, **limit)

    label = f"16 Mi {dtype}"
    if limit:
        report(f"{label}: ours / moving the bytes", times["ours"], times["limit"], at_most=1.15)
    if HAS_TORCH:
        report(f"{label}: PyTorch / ours", times["PyTorch"], times["ours"], None if limit else 2)
    fastest = min(stock, key=lambda name: np.median(times[name]))
    report(f"{label}: TensorFlow [{fastest}] / ours", times[fastest], times["ours"], 2.5)


def through(optimizer: Any, weights: Arrays, grads: Arrays) -> Contender:
    """In a tf.function, with gradients that arrive as they do in a training step: uncopied."""
    variables = [tf.Variable(weight) for weight in weights]
    tensors = [tf.constant(grad) for grad in grads]
    # Creating thousands of slots inside a tf.function takes minutes.
    (getattr(optimizer, "build", None) or optimizer._create_slots)(variables)

    @tf.function
    def step() -> None:
        optimizer.apply_gradients(zip(tensors, variables, strict=True))

    return step.get_concrete_function(), variables[0].numpy


def only_passing(weights: Arrays, grads: Arrays) -> Callable[[], object]:
    """A tf.function that takes what the optimizer's does, and leaves it alone."""
    variables = [tf.Variable(weight) for weight in weights * 3]
    tensors = [tf.constant(grad) for grad in grads]

    @tf.function
    def step() -> tf.Tensor:
        return tf.identity_n([*tensors, *(variable.handle for variable in variables)])[0]

    return step.get_concrete_function()


def bert_base() -> list[tuple[int, ...]]:
    width, inner = 768, 3072
    norm, dense = [(width,)] * 2, [(width, width), (width,)]
    layer = [*dense * 4, *norm, (width, inner), (inner,), (inner, width), (width,), *norm]
    return [(30522, width), (512, width), (2, width), *norm, *layer * 12, *dense]


def many_variables(label: str, shapes: list[tuple[int, ...]]) -> None:
    weights, grads = normal(shapes, 0), normal(shapes, 1)
    ours = NPUAdamWOptimizer(LR, DECAY, BETA1, BETA2, EPSILON)
    contenders = {"ours": through(ours, weights, grads)}
    if IS_FULL:
        keras = tf.keras.optimizers.AdamW(LR, DECAY, BETA1, BETA2, EPSILON * (1 - BETA2) ** 0.5)
        contenders["Keras"] = through(keras, weights, grads)
    if HAS_TORCH:
        contenders["PyTorch"] = pytorch(weights, grads, "float32")
    times = race(contenders, LR / 1000, limit=only_passing(weights, grads))
    report(f"{label}: ours / only passing them", times["ours"], times["limit"])
    if HAS_TORCH:
        report(f"{label}: PyTorch / ours", times["PyTorch"], times["ours"], 1.5)
    if IS_FULL:
        report(f"{label}: Keras / ours", times["Keras"], times["ours"], 3)


def main() -> None:
    if not HAS_TORCH:
        print("PyTorch is left out: install the extra 'bench' to compare with it.")
    for dtype in ("float32", "float16", "bfloat16") if IS_FULL else ("float32",):
        one_array(dtype)
    if IS_FULL:
        many_variables("BERT-base, 199 variables", bert_base())
    many_variables("1,000 variables of 256", [(256,)] * 1000)


if __name__ == "__main__":
    main()
