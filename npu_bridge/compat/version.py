"""The check that the installed TensorFlow is one that this layer can repair."""

from __future__ import annotations

import importlib.util

from npu_bridge.compat import quiet

SUPPORTED_RELEASE = "2.22"
_COMPANIONS = {
    "tf_keras": f"tf-keras=={SUPPORTED_RELEASE}.*",
    "tensorflow_estimator": "tensorflow-estimator==2.15.*",
}


def require_supported_tensorflow() -> None:
    """Raise one ImportError that says what to install, before anything obscure can fail."""
    wanted = {"tensorflow": f"tensorflow=={SUPPORTED_RELEASE}.*", **_COMPANIONS}
    remedy = "Run: pip install " + " ".join(f"'{pin}'" for pin in wanted.values())
    if importlib.util.find_spec("tensorflow") is not None:
        found = quiet.import_tensorflow().__version__
        if not found.startswith(f"{SUPPORTED_RELEASE}."):
            raise ImportError(
                f"npu_bridge needs TensorFlow {SUPPORTED_RELEASE}, but found {found}. {remedy}"
            )
    for module in wanted:
        if importlib.util.find_spec(module) is None:
            raise ImportError(f"npu_bridge needs {module}, which is not installed. {remedy}")
