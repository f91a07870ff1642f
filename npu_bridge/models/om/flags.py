"""The flags of ``atc``, and the `Recipe` that they make."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from typing import Any

from npu_bridge import log, runtime
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.models.om.recipe import BATCH, DIMS, FORMAT_VERSION, IMAGE, OPEN, RANGE, Recipe

_FLAGS = {
    "model": "the frozen graph, or the ONNX file",
    "framework": "3 for TensorFlow, or 5 for ONNX",
    "output": "the model to write, without its .om",
    "soc_version": "the chip, such as Ascend310",
    "input_shape": "as in images:1,224,224,3;tokens:1,20~800;training:. -1 is a size that the "
    "gears give, or any size without them",
    "out_nodes": "as in scores:0;boxes:1 (default: what nothing reads)",
    "input_format": "NHWC, NCHW (the default for ONNX) or ND. It tells AIPP where the channels are",
    "output_type": "FP32, FP16, UINT8 or INT8; or as in scores:0:FP16;boxes:1:FP32",
    "input_fp16_nodes": "the inputs that are given as float16",
    "precision_mode": "default: force_fp16",
    "precision_mode_v2": "the same, by its newer names",
    "allow_hf32": "true or false, for an Atlas A2 or A3 (default: only in convolutions)",
    "modify_mixlist": "the file that moves ops between the lists of mixed precision",
    "customize_dtypes": "the file that pins the types of ops",
    "keep_dtype": "a file with the name of an op on each line, which stays float32",
    "insert_op_conf": "the AIPP file",
    BATCH: "as in 1,2,4",
    IMAGE: "as in 112,112;224,224",
    DIMS: "as in 1,20;2,40, with a size for each -1 of input_shape",
    RANGE: "as in tokens:[1,20~800,-1]",
    "log": "debug, info, warning, error or null. The first two list the inputs and outputs",
    "mode": "0 converts (default), 1 describes --om as --json, 3 only checks, 6 prints --om",
    "om": "the model for modes 1 and 6",
    "json": "the file that mode 1 writes",
    "singleop": "a JSON list of operators. They are only checked: acl.op needs no files",
}
#: They tune, debug or place a card's kernels, or belong to other frameworks.
NO_EFFECT = tuple(
    """
    aicore_num auto_tune_mode buffer_optimize check_report compress_weight_conf
    compression_optimize_conf core_type debug_dir deterministic disable_reuse_memory
    display_model_info dump_mode enable_compress_weight enable_scope_fusion_passes
    enable_single_stream enable_small_channel external_weight fusion_switch_file head_stream
    host_env_cpu host_env_os input is_input_adjust_hw_layout is_output_adjust_hw_layout
    mdl_bank_path op_bank_path op_compiler_cache_dir op_compiler_cache_mode op_debug_config
    op_debug_level op_name_map op_precision_mode op_select_implmode optypelist_for_implmode
    save_original_model shape_generalized_build_mode sparsity status_check virtual_type weight
    """.split()  # noqa: SIM905
)
ONNX = "5"
_FRAMEWORKS = {"0": "Caffe", "1": "MindSpore"}
_LOG_LEVELS = ("debug", "info", "warning", "error", "null")
_MODES_V2 = {"fp16": "force_fp16", "origin": "must_keep_origin_dtype"}
_MODES_V2 |= {"mixed_float16": "allow_mix_precision", "mixed_bfloat16": "allow_mix_precision_bf16"}
#: The families of chips for which the vendor's manual rules ranges out.
_WITHOUT_RANGES = ("Ascend 310", "Ascend 310B")

Flags = dict[str, str]


def parse(arguments: Sequence[str]) -> Flags:
    """Read the flags as gflags does: one dash will do, and the last value wins."""
    parser = argparse.ArgumentParser(
        prog="atc",
        description="Convert a frozen graph or an ONNX model to an .om for the emulated NPU.",
        epilog=f"Accepted, with no effect on a CPU: {', '.join(NO_EFFECT)}.",
        allow_abbrev=False,
    )
    for name, text in _FLAGS.items():
        alone: dict[str, Any] = {"nargs": "?", "const": "true"} if name == "allow_hf32" else {}
        parser.add_argument(f"--{name}", metavar="X", help=text, **alone)
    for name in NO_EFFECT:
        parser.add_argument(f"--{name}", nargs="?", const="true", help=argparse.SUPPRESS)
    given, unknown = parser.parse_known_args(
        [_normalized(w.strip()) for w in arguments if w.strip()]
    )
    for word in unknown:
        if not word.strip("-") or not word.startswith("-"):
            log.warn(f"atc ignores {show(word)}, which belongs to no flag.")
        else:
            hint = suggestion(word.lstrip("-").partition("=")[0], [*_FLAGS, *NO_EFFECT])
            raise ValueError(f"{show(word)} is no flag of atc.{hint}")
    flags = {name: value.strip() for name, value in vars(given).items() if value and value.strip()}
    if flags.get("log", "null").lower() not in _LOG_LEVELS:
        raise ValueError(must_be("--log", f"one of {', '.join(_LOG_LEVELS)}", flags["log"]))
    return flags


def _normalized(word: str) -> str:
    return re.sub(r"^--?([a-z][\w-]+)", lambda flag: f"--{flag[1].replace('-', '_')}", word)


def require(flags: Flags, *names: str) -> None:
    for name in names:
        if name not in flags:
            raise ValueError(f"--{name} is required: {_FLAGS[name]}.")
    if "soc_version" in names:
        flags["soc_version"] = runtime.chip_named(flags["soc_version"], "--soc_version").name


def to_recipe(flags: Flags) -> Recipe:
    """Make the recipe. An `output_type` for all outputs is under the name ``*``."""
    require(flags, "model", "framework", "soc_version")
    if (framework := flags["framework"]) not in ("3", ONNX):
        hint = (
            f" {_FRAMEWORKS[framework]} models cannot run here." if framework in _FRAMEWORKS else ""
        )
        raise ValueError(f"{must_be('--framework', _FLAGS['framework'], framework)}.{hint}")
    if "precision_mode" in flags and "precision_mode_v2" in flags:
        raise ValueError("--precision_mode and --precision_mode_v2 cannot be used together.")
    shapes, ranges = _shapes_and_ranges(flags)
    newer = flags.get("precision_mode_v2", "fp16")
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "precision_mode": flags.get("precision_mode") or _MODES_V2.get(newer, newer),
        "input_format": flags.get("input_format", "NCHW" if framework == ONNX else "NHWC").upper(),
        "input_shape": shapes,
        "input_fp16_nodes": list(map(port_name, _parts(flags, "input_fp16_nodes"))),
        "outputs": list(map(port_name, _parts(flags, "out_nodes"))),
        "output_type": dict(_output_types(flags)),
        BATCH: _sizes(BATCH, flags.get(BATCH, "")),
        IMAGE: [_sizes(IMAGE, part) for part in _parts(flags, IMAGE)],
        DIMS: [_sizes(DIMS, part) for part in _parts(flags, DIMS)],
        RANGE: ranges,
    }
    for key in ("model", "soc_version", "insert_op_conf", "modify_mixlist", "customize_dtypes"):
        content[key] = flags.get(key)
    content = {key: value for key, value in content.items() if value}
    if allowed := flags.get("allow_hf32"):
        content["allow_hf32"] = {"true": True, "false": False}.get(allowed.lower(), allowed)
    recipe = Recipe.from_json(content)
    for objection in recipe.converters_objections():
        raise ValueError(objection)
    return recipe


def port_name(tensor: str) -> str:
    return tensor.strip().removesuffix(":0")


def _parts(flags: Flags, flag: str) -> list[str]:
    return [part.strip() for part in flags.get(flag, "").split(";") if part.strip()]


def _named(flags: Flags, flag: str) -> Iterator[tuple[str, str]]:
    names = set()
    for part in _parts(flags, flag):
        name, colon, value = part.rpartition(":")
        if not (name and colon) or port_name(name) in names:
            raise ValueError(must_be(f"--{flag}", f"{_FLAGS[flag]}, each name once", part))
        names.add(port_name(name))
        yield port_name(name), value.strip()


def _output_types(flags: Flags) -> Iterator[tuple[str, str]]:
    if ":" in flags.get("output_type", ":"):
        return ((name, dtype.upper()) for name, dtype in _named(flags, "output_type"))
    return iter([("*", flags["output_type"].upper())])


def _sizes(flag: str, text: str) -> list[int]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not all(re.fullmatch(r"-?[0-9]{1,12}", word) for word in words):
        raise ValueError(must_be(f"--{flag}", f"whole numbers, {_FLAGS[flag]}", text))
    return list(map(int, words))


def _shapes_and_ranges(flags: Flags) -> tuple[dict[str, list[int]], dict[str, list[list[int]]]]:
    """Read the inputs' shapes, in their order, and the ranges of those that have any."""
    shapes, ranges = {}, {}
    for name, text in _named(flags, RANGE):
        if not re.fullmatch(r"\[.*\]", text):
            raise ValueError(must_be(f"--{RANGE}", _FLAGS[RANGE], text))
        ranges[name] = _bounds(RANGE, text[1:-1])
    gears = next((key for key in (BATCH, IMAGE, DIMS) if key in flags), None)
    chip = runtime.chip_named(flags["soc_version"])
    # On the oldest chip a -1 is far more likely to lack its gears than to mean any size.
    has_any_size = not gears and chip.family != _WITHOUT_RANGES[0]
    for name, text in _named(flags, "input_shape"):
        if "~" in text and gears:
            raise ValueError(f"A range in --input_shape and --{gears} cannot be used together.")
        bounds = _bounds("input_shape", text)
        shapes[name] = [ends[0] if len(set(ends)) == 1 else OPEN for ends in bounds]
        if "~" in text or (has_any_size and OPEN in shapes[name]):
            ranges.setdefault(name, bounds)
    if ranges and chip.family in _WITHOUT_RANGES:
        log.warn(f"A card's converter may refuse ranges for the {chip.name}. Gears work on it.")
    return shapes, ranges


def _bounds(flag: str, text: str) -> list[list[int]]:
    """Read the least and the most of each size in a list such as ``1,20~800,-1``."""
    bounds = []
    for word in filter(str.strip, text.split(",")):
        ends = _sizes(flag, word.replace("~", ","))
        if len(ends) != word.count("~") + 1 or len(ends) > 2:
            raise ValueError(must_be(f"Each range in --{flag}", "as in 20~800", word))
        bounds.append([1, OPEN] if ends == [OPEN] else [ends[0], ends[-1]])
    return bounds
