"""Watches a script train, and ends it once there is a verdict.

It has trained if weights changed, every loss was finite and a checkpoint gave the weights back.
That is the script's own checkpoint if it writes one in time, and else one of all its variables.
"""

import atexit
import json
import os
import sys
import tempfile
import threading
import time
import traceback

import numpy as np
import wrapt

FEWEST_STEPS, MOST_STEPS, SECONDS = 2, 30, 10
_WRITES = ("Apply", "Assign", "Scatter")

_losses_and_gradients = []
_plans = {}
_seen = {"steps": 0, "losses": [], "changed": False, "checkpoint": None}
_first = {}
_own_work = threading.local()


def start():
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.ops import gradients_util
    from tensorflow.python.training.saver import Saver

    wrapt.wrap_function_wrapper(gradients_util, "_GradientsHelper", _note_loss)
    wrapt.wrap_function_wrapper(BaseSession, "run", _run)
    wrapt.wrap_function_wrapper(Saver, "save", _save)
    wrapt.register_post_import_hook(_watch_keras, "tf_keras.src.backend")
    wrapt.register_post_import_hook(_watch_keras, "tensorflow.python.keras.backend")
    wrapt.register_post_import_hook(_watch_keras, "keras.backend.tensorflow_backend")
    sys.excepthook = _crashed
    atexit.register(lambda: _seen["steps"] and _finish("its end"))


def _tf():
    return sys.modules["tensorflow"].compat.v1


def _note_loss(stock, _, args, kwargs):
    gradients = stock(*args, **kwargs)
    flatten = _tf().nest.flatten
    parts = [part for part in flatten(gradients, expand_composites=True) if part is not None]
    _losses_and_gradients.append((flatten(args[0]), {part.op for part in parts}))
    return gradients


def _ancestors(ops):
    found, pending = set(ops), list(ops)
    while pending:
        op = pending.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - found
        found |= new
        pending += new
    return found


def _leaves(fetches):
    """TensorFlow's own sorts a dict's keys, and those of a monitored session have no order."""
    if isinstance(fetches, dict):
        fetches = list(fetches.values())
    if isinstance(fetches, (list, tuple)):
        return [leaf for part in fetches for leaf in _leaves(part)]
    return [fetches]


def _losses_trained_by(graph, fetches):
    """Empty unless the run computes a gradient and writes a variable."""
    elements = []
    for fetch in _leaves(fetches):
        try:
            elements.append(graph.as_graph_element(fetch))
        except (TypeError, ValueError, KeyError):
            continue
    ops = frozenset(getattr(element, "op", element) for element in elements)
    if ops not in _plans:
        needed = _ancestors(ops)
        writes = any(word in op.type for op in needed for word in _WRITES)
        _plans[ops] = [
            loss
            for losses, gradients in _losses_and_gradients
            for loss in losses
            if writes and gradients & needed and loss.graph is graph and graph.is_fetchable(loss)
        ]
    return _plans[ops]


def _run(stock, session, args, kwargs):
    if getattr(_own_work, "active", False):
        return stock(*args, **kwargs)
    fetches, *rest = args or [kwargs.pop("fetches")]
    losses = _losses_trained_by(session.graph, fetches)
    if not losses:
        return stock(fetches, *rest, **kwargs)
    _before_step(session)
    results, values = stock([fetches, losses], *rest, **kwargs)
    _after_step(session, values)
    return results


def _watch_keras(backend):
    def call(stock, function, args, kwargs):
        graph = function.updates_op.graph
        if not _losses_trained_by(graph, function.updates_op):
            return stock(*args, **kwargs)
        _before_step(backend.get_session())
        results = stock(*args, **kwargs)
        _after_step(backend.get_session(), _tf().nest.flatten(results)[:1])
        return results

    kind = getattr(backend, "GraphExecutionFunction", None) or backend.Function
    if not isinstance(vars(kind)["__call__"], wrapt.FunctionWrapper):
        wrapt.wrap_function_wrapper(kind, "__call__", call)


def _quietly(function, *args, **kwargs):
    _own_work.active = True
    try:
        return function(*args, **kwargs)
    finally:
        _own_work.active = False


def _weights(session):
    variables = session.graph.get_collection("trainable_variables")
    values = {}
    # One may be uninitialized, such as a Keras model's that is not in use yet.
    for group in [variables] if "whole" not in _first else ([v] for v in variables):
        try:
            values.update(_quietly(session.run, {v.op.name: v for v in group}))
        except _tf().errors.FailedPreconditionError:
            if "whole" not in _first:
                _first["whole"] = False
                return _weights(session)
    return values


def _before_step(session):
    device = getattr(session, "_npu_delegate", None)
    if device is not None:  # A loop of a thousand steps would take hours.
        device.loops.sizes = {None: 2}
    if _first.get("session") is not session:
        _first.update(session=session, weights=_weights(session))


def _after_step(session, losses):
    _first.setdefault("time", time.monotonic())
    _seen["steps"] += 1
    _seen["losses"].append(float(sum(np.mean(np.float64(loss)) for loss in losses)))
    if not _seen["changed"]:
        now, before = _weights(session), _first["weights"]
        _seen["changed"] = any(
            np.isfinite(now[name]).all() and not np.array_equal(now[name], before[name])
            for name in before
        )
    if not _seen["changed"]:
        _lower_the_loss_scale(session)
    elif not _seen["checkpoint"]:
        _save_and_restore(session)
    is_late = time.monotonic() - _first["time"] > (SECONDS if _seen["changed"] else 12 * SECONDS)
    has_enough = _seen["steps"] >= (MOST_STEPS if _seen["changed"] else 10 * MOST_STEPS)
    if _seen["steps"] >= FEWEST_STEPS and (is_late or has_enough):
        _finish("the judge")


def _lower_the_loss_scale(session):
    """From the usual 2**32, a script skips up to a hundred steps before it gets there by itself."""
    for variable in session.graph.get_collection("variables"):
        if variable.op.name.endswith("loss_scale"):
            scale = _quietly(session.run, variable)
            _quietly(variable.load, max(min(scale / 16, 1024), 1), session)
            _seen["lowered_loss_scale"] = True


def _save(stock, saver, args, kwargs):
    path = stock(*args, **kwargs)
    if path and _seen["changed"] and not getattr(_own_work, "active", False):
        session = args[0] if args else kwargs["sess"]
        _seen["checkpoint"] = "its own" if _reloads(saver, session, path) else "DIFFERENT"
    return path


def _reloads(saver, session, path):
    before = _weights(session)
    _quietly(saver.restore, session, path)
    after, stored = _weights(session), _tf().train.load_checkpoint(path)
    held = [stored.get_tensor(name) for name in before if stored.has_tensor(name)]
    same = all(np.array_equal(before[name], after[name]) for name in before)
    return same and all(np.isfinite(value).all() for value in held)


def _save_and_restore(session):
    graph, names = session.graph, _weights(session)
    was_final, graph._finalized = graph.finalized, False
    with graph.as_default(), tempfile.TemporaryDirectory() as folder:
        variables = {v.op.name: v for v in _tf().trainable_variables() if v.op.name in names}
        saver = _tf().train.Saver(variables, name="zoo_judge")
        path = _quietly(saver.save, session, f"{folder}/model", write_meta_graph=False)
        _seen["checkpoint"] = "the judge's" if _reloads(saver, session, path) else "DIFFERENT"
    graph._finalized = was_final


def _crashed(kind, error, trace):
    traceback.print_exception(kind, error, trace)
    _seen["error"] = f"{kind.__name__}: {error}"[:300]
    _finish("an error")


def _finish(ended_by):
    losses = _seen.pop("losses")
    reloads = _seen["checkpoint"] in ("its own", "the judge's")
    trained = reloads and bool(np.isfinite(losses).all()) and "error" not in _seen
    verdict = dict(_seen, trained=trained, loss=losses[:1] + losses[-1:], ended_by=ended_by)
    sys.stdout.flush()
    sys.stderr.flush()
    with open(os.environ["ZOO_VERDICT"] + ".new", "w") as file:
        json.dump(verdict, file)
    os.replace(file.name, os.environ["ZOO_VERDICT"])
    os._exit(0)
