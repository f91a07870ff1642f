"""The ``dump`` section of AscendCL's config file: which models to dump, and how."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from npu_bridge import log
from npu_bridge.base.messages import must_be, show
from npu_bridge.options import DumpConfig

#: The keys that mean what the option of the same name does.
_OPTION_KEYS = ("dump_path", "dump_mode", "dump_step", "dump_data")


class DumpTarget(NamedTuple):
    """An entry of ``dump_list``. Without a name it is for every model, without layers for all."""

    model_name: str = ""
    layers: tuple[str, ...] = ()


class DumpRequest(NamedTuple):
    config: DumpConfig
    targets: tuple[DumpTarget, ...] = (DumpTarget(),)

    def for_model(self, name: str) -> DumpConfig | None:
        """Give the dump settings of the model whose file has this stem, if it is to be dumped."""
        # atc may add the host's system to the name that it was given.
        names = ("", name, name.partition("_linux_")[0])
        layers = [target.layers for target in self.targets if target.model_name in names]
        if not layers:
            listed = [target.model_name for target in self.targets]
            log.warn_once(f"The model {show(name)} is not dumped: dump_list names {show(listed)}.")
            return None
        chosen = " ".join(layer for each in layers for layer in each) if all(layers) else None
        return dataclasses.replace(self.config, dump_layer=chosen)


def dump_request(section: object) -> DumpRequest | None:
    """Read a ``dump`` section. None if it asks for no dump, and a `ValueError` if it is wrong."""
    if not isinstance(section, Mapping):
        raise ValueError(must_be("dump", "a JSON object", section))
    ignored = section.keys() - {*_OPTION_KEYS, "dump_list", "dump_debug", "dump_op_switch"}
    if is_on(section, "dump_op_switch"):
        ignored.add("dump_op_switch")
    if ignored:
        log.warn_once(f"These dump settings have no effect here: {show(sorted(ignored))}.")
    entries = section.get("dump_list", [{}] if section else [])
    if not isinstance(entries, list):
        raise ValueError(must_be("dump_list", "a list", entries))
    only_overflows = is_on(section, "dump_debug")
    targets = tuple(map(_target, entries or [{}] * only_overflows))
    if not targets:
        log.warn_once("No model is dumped, as dump_list is empty. [{}] would dump them all.")
        return None
    values = {key: section[key] for key in _OPTION_KEYS if key in section}
    path = values.get("dump_path")
    if not isinstance(path, str) or not path.strip() or "\0" in path or os.path.isfile(path):
        raise ValueError(must_be("dump_path", "the path of a folder", path))
    values["dump_path"] = os.path.abspath(path)
    config = DumpConfig(enable_dump=not only_overflows, enable_dump_debug=only_overflows, **values)
    return DumpRequest(config, targets)


def is_on(section: Mapping[str, Any], key: str) -> bool:
    """Read one of the config file's switches, which is off by default."""
    value = section.get(key, "off")
    if (word := str(value).strip().lower()) not in ("on", "off"):
        raise ValueError(must_be(key, "'on' or 'off'", value))
    return word == "on"


def _target(entry: object) -> DumpTarget:
    if isinstance(entry, Mapping) and entry.keys() <= {"model_name", "layer"}:
        name, layers = entry.get("model_name", ""), entry.get("layer", [])
        if isinstance(layers, list) and all(isinstance(text, str) for text in (name, *layers)):
            return DumpTarget(name.strip(), tuple(layers))
    rule = "an object with at most a model_name, and a list of names as its layer"
    raise ValueError(must_be("Each of dump_list", rule, entry))
