"""The rules of docs/architecture.md."""

import ast
from collections import Counter
from pathlib import Path

import networkx as nx
import pytest

import npu_bridge

ROOT = Path(npu_bridge.__file__).parent
VENDOR = {"embedding", "estimator", "hccl", "helper", "npu_cpu", "npu_init", "tbe", "tf_adapter"}
LAYERS = [
    {"base", "log"},
    {"compat"},
    {"runtime", "options"},
    {"ops", "distributed"},
    {"graph"},
    {"engine"},
    {"optimizers", "models"},
    {"training", "eager", "inference", "acl", "ge"},
    {"acl_c"},
    VENDOR,
    {"launch", "compare", "convert"},
    {"check"},
    {"cli"},
    {"__init__", "__main__"},
]
SOURCES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def part(source):
    return source.parts[0].removesuffix(".py")


def level(name):
    return next(i for i, layer in enumerate(LAYERS) if name in layer)


def module_name(source):
    return ".".join(("npu_bridge", *source.with_suffix("").parts)).removesuffix(".__init__")


MODULES = set(map(module_name, SOURCES))


def imports_of(source):
    for node in ast.walk(SOURCES[source]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (
                name if name in MODULES or "npu" not in name[:3] else node.module for name in names
            )


def test_a_layer_imports_nothing_above_it():
    upward = [
        (str(source), name)
        for source in SOURCES
        for name in imports_of(source)
        if name.startswith("npu_bridge.") and level(name.split(".")[1]) > level(part(source))
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    edges = {module_name(source): MODULES & set(imports_of(source)) for source in SOURCES}
    assert list(nx.simple_cycles(nx.from_dict_of_lists(edges, nx.DiGraph))) == []


def test_private_tensorflow_modules_are_imported_in_two_places():
    private = ("tensorflow.python", "tensorflow_estimator.python", "tf_keras.src")
    users = {
        str(source)
        for source in SOURCES
        if part(source) != "compat" and any(n.startswith(private) for n in imports_of(source))
    }
    assert users == {"engine/backend/adapter.py"}


def test_no_files_name_marks_it_as_private():
    assert [s for s in SOURCES if any(p[0] == "_" and p[1] != "_" for p in s.parts)] == []


def test_the_vendors_paths_hold_only_names():
    definitions = [
        (str(source), node.name)
        for source in SOURCES
        for node in ast.walk(SOURCES[source])
        if part(source) in VENDOR and isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    assert definitions == []


@pytest.mark.parametrize(
    ("member", "owners"),
    [
        # That file runs in any Python, also in one without this package.
        ("os.environ", {"base/environment.py", "launch/startup/sitecustomize.py"}),
        ("sys.meta_path", {"compat/imports.py"}),
    ],
)
def test_what_the_process_shares_has_one_owner(member, owners):
    def uses(tree):
        names = (ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Attribute))
        return member in names

    assert {str(source) for source, tree in SOURCES.items() if uses(tree)} == owners


def test_a_class_name_has_one_meaning():
    """But for the names that the vendor gives, and the libraries that `compat` imitates."""
    vendors = {"Context", "NPUBroadcastGlobalVariablesCallback"}
    names = Counter(
        node.name
        for source in SOURCES
        for node in SOURCES[source].body
        if isinstance(node, ast.ClassDef) and part(source) != "compat"
    )
    assert {name for name, count in names.items() if count > 1} == vendors
