"""Fails unless the native kernels load, and each installed requirement can be imported."""

import importlib.util
import os
import subprocess
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")

from npu_bridge import npu_init  # noqa: F401 (Estimator and Slim need its patches.)
from npu_bridge.ops import native

required = {canonicalize_name(Requirement(line).name) for line in metadata.requires("npu_bridge")}
for module, packages in sorted(metadata.packages_distributions().items()):
    is_public = module.isidentifier() and module[0] != "_" and importlib.util.find_spec(module)
    if is_public and required.intersection(map(canonicalize_name, packages)):
        if module == "tensorflow_addons":  # It needs the launcher's Keras for TensorFlow 2.
            launcher = [sys.executable, "-m", "npu_bridge", "run", "--tensorflow", "2"]
            subprocess.run([*launcher, "python", "-c", f"import {module}"], check=True)
        else:
            importlib.import_module(module)
if not native.available():
    raise SystemExit("The native kernels do not load.")
