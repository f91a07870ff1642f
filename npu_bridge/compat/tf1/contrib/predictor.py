"""``tf.contrib.predictor``: a model that stays loaded, and is called like a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be

SUBMODULES = {"predictor": __name__, "predictor_factories": __name__}

_DEFAULT_KEY = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


class Predictor:
    """Runs a session on a dict of inputs. `inputs` and `outputs` map keys to tensor names."""

    def __init__(self, session: Any, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        self.session, self.graph = session, session.graph
        find = self.graph.get_tensor_by_name
        self.feed_tensors = {key: find(name) for key, name in inputs.items()}
        self.fetch_tensors = {key: find(name) for key, name in outputs.items()}

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(input_dict.keys() - self.feed_tensors.keys()):
            rule = f"among {sorted(self.feed_tensors)}"
            raise ValueError(must_be("The keys of input_dict", rule, unknown))
        feeds = {self.feed_tensors[k]: v for k, v in input_dict.items() if v is not None}
        return self.session.run(self.fetch_tensors, feeds)


def from_saved_model(
    export_dir: str,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.ConfigProto | None = None,
) -> Predictor:
    if bool(input_names) != bool(output_names):
        raise ValueError("input_names and output_names must be given together.")
    if sum(map(bool, (signature_def_key, signature_def, input_names))) > 1:
        raise ValueError("Give at most one of signature_def_key, signature_def and input_names.")
    session = tf.Session(graph=graph or tf.Graph(), config=config)
    meta = tf.saved_model.load(session, (tags or tf.saved_model.SERVING).split(","), export_dir)
    if input_names and output_names:
        return Predictor(session, input_names, output_names)
    if signature_def is None:
        key = signature_def_key or _DEFAULT_KEY
        if key not in meta.signature_def and f"default_input_alternative:{key}" in (
            meta.signature_def
        ):
            key = f"default_input_alternative:{key}"
        signature_def = _chosen("signature_def_key", key, meta.signature_def)
    return _of_signature(session, signature_def)


def from_estimator(
    estimator: Any,
    serving_input_receiver_fn: Callable[[], Any],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.ConfigProto | None = None,
) -> Predictor:
    with (graph or tf.Graph()).as_default():
        receiver = serving_input_receiver_fn()
        mode = tf.estimator.ModeKeys.PREDICT
        spec = estimator.model_fn(receiver.features, None, mode, estimator.config)
        output = _chosen("output_key", output_key or _DEFAULT_KEY, spec.export_outputs)
        signature = output.as_signature_def(receiver.receiver_tensors)
        creator = tf.train.ChiefSessionCreator(config=config, checkpoint_dir=estimator.model_dir)
        return _of_signature(tf.train.MonitoredSession(creator), signature)


def _chosen(argument: str, key: str, choices: Mapping[str, Any]) -> Any:
    if key not in choices:
        raise ValueError(must_be(argument, f"one of {sorted(choices)}", key))
    return choices[key]


def _of_signature(session: Any, signature: Any) -> Predictor:
    inputs, outputs = (
        {key: info.name for key, info in ports.items()}
        for ports in (signature.inputs, signature.outputs)
    )
    return Predictor(session, inputs, outputs)
