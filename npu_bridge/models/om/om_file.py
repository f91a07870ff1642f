"""This package's ``.om`` file: a line that names it, and then a ZIP archive that is not compressed.

``model.json`` in it is a `Recipe`, whose paths name the archive's other members.
"""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.base import files
from npu_bridge.base.messages import brief, show
from npu_bridge.models.om.recipe import FILE_KEYS, Recipe
from npu_bridge.options import Options
from npu_bridge.options.files import MAX_SIZE, parse_json, read_text

MAGIC = b"npu_bridge offline model\n"
#: How a model that is compiled for a card starts.
CARDS_MAGIC = b"IMOD"
_RECIPE, _GRAPH = "model.json", "graph.pb"
_DAMAGE = (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, OverflowError)


class Description(NamedTuple):
    """A recipe, with the text of each file that it names."""

    recipe: Recipe
    texts: Mapping[str, str]

    @classmethod
    def reading_files(cls, recipe: Recipe, folder: str = "") -> Description:
        paths = {key: getattr(recipe, key) for key in FILE_KEYS if getattr(recipe, key)}
        return cls(recipe, {k: read_text(os.path.join(folder, p), k) for k, p in paths.items()})

    @contextlib.contextmanager
    def options(self) -> Iterator[Options]:
        """Give the model's options. The files that they name last as long as the context."""
        with contextlib.ExitStack() as stack:
            paths = {}
            for key in self.texts.keys() - {"insert_op_conf"}:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                path = paths[key] = Path(folder, Path(getattr(self.recipe, key)).name)
                path.write_text(self.texts[key], "utf-8", newline="")
            settings: dict[str, Any] = {key: str(path) for key, path in paths.items()}
            yield Options(precision_mode=self.recipe.precision_mode, graph_run_mode=0, **settings)


def write(path: str | os.PathLike[str], description: Description, graph: bytes) -> None:
    """Write an ``.om`` file. The same model always gives the same bytes."""
    members: dict[str, Any] = {key: f"{key}.txt" for key in description.texts}
    recipe = dataclasses.replace(description.recipe, model=_GRAPH, **members)
    with files.atomic_file(path) as file:
        file.write(MAGIC)
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_RECIPE), json.dumps(recipe.to_json(), indent=2))
            for key, member in members.items():
                archive.writestr(zipfile.ZipInfo(member), description.texts[key])
            archive.writestr(zipfile.ZipInfo(_GRAPH), graph)


def unpack(data: bytes, what: str) -> tuple[Description, bytes]:
    """Read an ``.om``'s description and serialized graph, and test each member's checksum."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:

            def member(name: str, limit: int = MAX_SIZE) -> bytes:
                entry = archive.getinfo(name)
                if entry.compress_type != zipfile.ZIP_STORED or entry.file_size > limit:
                    raise zipfile.BadZipFile(f"{show(name)} is compressed, or too large")
                return archive.read(entry)

            recipe = Recipe.from_json(parse_json(member(_RECIPE).decode(), _RECIPE))
            names = {key: getattr(recipe, key) for key in FILE_KEYS if getattr(recipe, key)}
            texts = {key: member(name).decode() for key, name in names.items()}
            return Description(recipe, texts), member(recipe.model, len(data))
    except _DAMAGE as error:
        raise ValueError(
            f"{what} is damaged, cut short or from a later release ({brief(error)}). Convert it "
            "again with atc."
        ) from None
