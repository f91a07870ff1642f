"""Maps the several import paths of a TensorFlow name to one canonical name."""

from __future__ import annotations

import functools
import re

#: The packages whose import makes a file one to port.
LIBRARIES = frozenset(
    {
        "horovod",
        "keras",
        "npu_device",
        "tensorflow",
        "tensorflow_core",
        "tensorflow_estimator",
        "tf_keras",
        "tf_slim",
    }
)
NPU_INIT = "npu_bridge.npu_init"

_REWRITES = [
    (re.compile(f"^(?:{pattern})(?=[.(]|$)"), replacement)
    for pattern, replacement in (
        (r"npu_bridge\.npu_init\.tf|tensorflow(?:_core)?", "tf"),
        (r"(?:npu_bridge|npu_device\.compat\.v1)(?:\.\w+)*\.(\w+)", r"npu.\1"),
        (r"tf(?:\.compat\.v[12])+", "tf"),
        (r"tensorflow_estimator(?:\.python)?\.estimator|tf\.python\.estimator", "tf.estimator"),
        (r"tf\.contrib\.tpu(?:\.python\.tpu)?|tf\.python\.tpu", "tf.estimator.tpu"),
        (r"tf\.estimator\.tpu\.tpu_(?:config|estimator|optimizer)|tf\.tpu", "tf.estimator.tpu"),
        (r"tf\.estimator\.(?:estimator|run_config)", "tf.estimator"),
        (r"tf\.estimator\.canned\.\w+", "tf.estimator"),
        (r"tf\.python\.client\.session", "tf"),
        (r"tf\.python\.framework\.ops", "tf"),
        (
            r"tf\.python\.training\.(?:monitored_session|supervisor|session_manager|training)",
            "tf.train",
        ),
        (r"(?:tf_|tf\.python\.|tf\.contrib\.)?keras", "tf.keras"),
        (r"tf\.keras\.src", "tf.keras"),
        (r"tf\.keras\.backend\.tensorflow_backend", "tf.keras.backend"),
        (r"tf_slim|tf\.contrib\.slim(?:\.python\.slim)?", "slim"),
        (r"tf\.contrib\.cluster_resolver", "tf.distribute.cluster_resolver"),
        (r"tf\.contrib\.mixed_precision\.python\.\w+", "tf.contrib.mixed_precision"),
        (r"tf\.mixed_precision(?:\.experimental)?", "tf.train.experimental"),
        (r"horovod(?:\.tensorflow)?\.keras", "hvd.keras"),
        (r"horovod\.tensorflow", "hvd"),
    )
]


@functools.cache
def canonical(name: str) -> str:
    """Return the canonical form, such as ``tf.Session``, ``hvd.rank`` or ``npu.NAME``."""
    for pattern, replacement in _REWRITES:
        name = pattern.sub(replacement, name)
    return name


def is_library(module: str) -> bool:
    is_for_another = re.match(r"horovod\.(torch|mxnet|spark)", module)
    return module.partition(".")[0] in LIBRARIES and not is_for_another
