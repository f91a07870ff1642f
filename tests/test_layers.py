import ast
from pathlib import Path

import pytest

import npu_bridge

ROOT = Path(npu_bridge.__file__).parent
LAYERS = [
    {"base", "log", "unsupported"},
    {"tf1"},
    {"runtime", "options"},
    {"ops", "distributed"},
    {"graph", "saves"},
    {"engine"},
    {"optimizers"},
    {"inference", "acl", "ge"},
]
TOP = len(LAYERS)  # The adapter's import paths.
SOURCES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))


def level(name):
    return next((i for i, layer in enumerate(LAYERS) if name in layer), TOP)


def imports_of(source):
    for node in ast.walk(ast.parse((ROOT / source).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", sorted(set().union(*LAYERS)))
def test_a_layer_imports_nothing_above_it(layer):
    upward = [
        (str(source), name)
        for source in SOURCES
        if source.parts[0].removesuffix(".py") == layer
        for name in imports_of(source)
        if name.startswith("npu_bridge.") and level(name.split(".")[1]) > level(layer)
    ]
    assert upward == []


def test_private_tensorflow_modules_are_imported_in_two_places():
    private = ("tensorflow.python", "tensorflow_estimator.python", "tf_keras.src")
    users = {
        str(source)
        for source in SOURCES
        if source.parts[0] != "tf1" and any(n.startswith(private) for n in imports_of(source))
    }
    assert users == {"engine/adapter.py"}
