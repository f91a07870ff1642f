"""``atc``: converts a frozen graph or an ONNX model to an ``.om`` model for the emulated NPU."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_bridge.base import files
from npu_bridge.base.messages import must_be, show
from npu_bridge.base.tables import printable
from npu_bridge.compat import quiet
from npu_bridge.graph import imported
from npu_bridge.models.om import flags as atc_flags
from npu_bridge.models.om import om_file
from npu_bridge.models.om.flags import Flags, require
from npu_bridge.options.files import read_json, read_text

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

    from npu_bridge.models.model import StoredModel


def main(arguments: list[str]) -> int:
    try:
        flags = atc_flags.parse(arguments)
        mode = flags.get("mode", "0")
        if mode not in _MODES:
            raise ValueError(
                must_be("--mode", "0, 1, 3 or 6. The others read a card's files", mode)
            )
        (_check_operators if "singleop" in flags else _MODES[mode])(flags)
    except (ValueError, OSError) as error:
        print(f"ATC run failed. {printable(str(error))}", file=sys.stderr)
        return 1
    if idle := [f"--{name}" for name in flags if name in atc_flags.NO_EFFECT]:
        print(f"These have no effect on a CPU: {', '.join(idle)}.")
    print("ATC run success, welcome to the next use.")  # Scripts look for the vendor's words.
    return 0


def _convert(flags: Flags) -> None:
    is_trial = flags.get("mode") == "3"
    recipe = atc_flags.to_recipe(flags)
    require(flags, *(() if is_trial else ("output",)))
    kept = read_text(flags["keep_dtype"], "--keep_dtype") if "keep_dtype" in flags else ""
    quiet.import_tensorflow()
    from npu_bridge.models.conversion import convert
    from npu_bridge.models.trial import try_out

    lines = {line.strip() for line in kept.splitlines() if line.strip()}
    model, graph = convert(recipe, lines, is_onnx=flags["framework"] == atc_flags.ONNX)
    path = Path(f"{flags.get('output')}.om")
    if is_trial:
        try_out(model, graph)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Written first, so that its bytes are freed before the trial, and put in place after it.
        with files.atomic_path(path) as pending:
            om_file.write(pending, model.description, graph.SerializeToString(deterministic=True))
            try_out(model, graph)
    if flags.get("log", "").lower() in ("debug", "info"):
        _print(model)
    if not is_trial:
        use = f"It is for the emulated {recipe.soc_version}, and does not run on a card."
        print(printable(f"Wrote {path}. {use}"))


def _read(flags: Flags) -> StoredModel:
    require(flags, "om")
    quiet.import_tensorflow()
    from npu_bridge.models.reading import read_model

    return read_model(flags["om"])


def _describe(flags: Flags) -> None:
    require(flags, "json")
    model = _read(flags)
    ops = [_op(op) for op in model.graph.get_operations() if not imported.is_hidden(op.node_def)]
    content = model.recipe.to_json() | _ports(model) | {"op": ops}
    files.write_text(flags["json"], json.dumps(content, indent=2) + "\n")


def _op(op: tf.Operation) -> dict[str, Any]:
    node, sources = op.node_def, [tensor.name for tensor in op.inputs]
    sources = imported.inputs_of(node) if imported.is_imported(op.name) else sources
    inputs = list(map(imported.decoded, sources))
    return {"name": imported.decoded(op.name), "type": imported.shown_type(node), "input": inputs}


def _ports(model: StoredModel) -> dict[str, list[dict[str, Any]]]:
    return {
        side: [{"name": p.name, "dtype": p.dtype.name, "shape": p.shape} for p in ports]
        for side, ports in (("input", model.inputs), ("output", model.outputs))
    }


def _print(model: StoredModel) -> None:
    print(printable(f"soc_version: {model.recipe.soc_version}"))
    for side, ports in _ports(model).items():
        for index, port in enumerate(ports):
            shape = port["shape"] and [-1 if size is None else size for size in port["shape"]]
            print(printable(f"{side} {index}: {port['name']}, {port['dtype']} {shape}"))


def _check_operators(flags: Flags) -> None:
    from npu_bridge.graph import card_ops

    require(flags, "output", "soc_version")
    listed = read_json(flags["singleop"], "--singleop")
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise ValueError(must_be("--singleop", "a JSON list of objects", listed))
    for name in (str(each.get("op")) for each in listed):
        if not card_ops.families_named(name):
            raise ValueError(f"--singleop names {show(name)}, which acl.op cannot run here.")
    Path(flags["output"]).mkdir(parents=True, exist_ok=True)
    print("acl.op builds an operator at its first use, so no file is needed or written.")


_MODES = {"0": _convert, "1": _describe, "3": _convert, "6": lambda flags: _print(_read(flags))}
