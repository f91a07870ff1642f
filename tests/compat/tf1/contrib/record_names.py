"""Prints the table npu_bridge/compat/tf1/contrib_names.tsv. It runs on TensorFlow 1.15."""

import contextlib
import importlib
import re
import types
from pathlib import Path

import tensorflow as tf

ROOT = "tensorflow.contrib."
NO_API = re.compile(r"test|example|benchmark|kernel_tests|__|\.gen_|_pb2_grpc|\.setup$|_demo")


def modules():
    folder = Path(importlib.import_module("tensorflow.contrib").__file__).parent
    for file in sorted(folder.rglob("*.py")):
        name = ".".join(file.relative_to(folder).with_suffix("").parts).replace(".__init__", "")
        if not NO_API.search(name) or name == "testing":
            with contextlib.suppress(Exception):
                yield name, importlib.import_module(ROOT + name)


def entries(path, module, top):
    is_package = hasattr(module, "__path__")
    for name, member in sorted(vars(module).items()):
        is_module = isinstance(member, types.ModuleType)
        home = getattr(member, "__name__" if is_module else "__module__", "")
        if name.startswith("_") or not isinstance(home, str):
            continue
        if is_module:
            is_alias = is_package and home.startswith(ROOT) and home != f"{ROOT}{path}.{name}"
            if is_alias and home[len(ROOT) :] in FOUND:
                yield f"{name}>{home[len(ROOT) :]}"
        elif callable(member) and (is_package or home == module.__name__):
            public = getattr(member, "__dict__", {}).get("_tf_api_names_v1")
            if public:
                yield f"{name}=tf.{public[0]}"
            else:
                yield f"{name}=" if module is not top and getattr(top, name, 0) is member else name


assert tf.__version__.startswith("1.15"), "Only TensorFlow 1.15 may write the table."
FOUND = dict(modules())
print("# The modules, functions and classes of 1.15's tf.contrib. See contrib_names.py.")
for path, module in FOUND.items():
    row = " ".join(entries(path, module, FOUND.get(path.partition(".")[0])))
    if row or not any(other.startswith(path + ".") for other in FOUND):
        print(path, row, sep="\t")
