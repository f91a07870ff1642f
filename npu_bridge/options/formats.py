"""The rules of the options whose text has a syntax."""

from __future__ import annotations

import re

from npu_bridge.options.rules import Text

_NUMBER = r"[0-9]{1,18}"
_DIMENSION = rf"(?:-1|{_NUMBER})"
_RATIO_LIMITS = {"step": (0.2, 0.9), "loss": (1.01, 1.5)}


def _list_of(item: str, separator: str = ",") -> str:
    return rf"{item}(?:{separator}{item})*"


def _matching(description: str, pattern: str) -> Text:
    """A rule for text that fits `pattern` once its spaces are taken out."""
    return Text(description, lambda text: re.fullmatch(pattern, text.replace(" ", "")))


def _is_step_list(text: str) -> bool:
    items = [re.fullmatch(rf" *({_NUMBER})(?:-({_NUMBER}))? *", item) for item in text.split("|")]
    return len(items) <= 100 and all(
        item and (item[2] is None or int(item[1]) < int(item[2])) for item in items
    )


def _is_acceleration_mode(text: str) -> bool:
    match = re.fullmatch(r"fast1?\|(step|loss)(?:\|([0-9]+(?:\.[0-9]+)?))?", text)
    if match is None:
        return False
    low, high = _RATIO_LIMITS[match[1]]
    return match[2] is None or low <= float(match[2]) <= high


_RANGES = _list_of(rf"\[(?:{_list_of(rf'(?:{_NUMBER}~)?{_DIMENSION}')})?\]")

DUMP_STEPS = Text(
    "at most 100 steps or rising ranges, such as '0|5|10-20'", _is_step_list, from_integer=True
)
SHAPE_RANGES = _matching(
    "ranges such as 'data:[1,20~800,-1],[];getnext:[16,1~2048]'",
    rf"(?:data|getnext):{_RANGES}(?:;(?:data|getnext):{_RANGES})?",
)
GEAR_SHAPES = Text(
    "shapes such as 'a:-1,224,224,3;b:-1', without spaces",
    re.compile(_list_of(rf"[^;\s]+:(?:{_list_of(_DIMENSION)})?", ";")).fullmatch,
)
GEARS = Text(
    "gears such as '1,1;8,8', without spaces",
    re.compile(_list_of(_list_of(_NUMBER), ";")).fullmatch,
)
DEVICE_LIST = _matching("device numbers such as '0,1,2'", _list_of(_NUMBER))
ENGINE_STREAMS = _matching("pairs such as 'DNN_VM_AICPU:20'", _list_of(rf"\w+:{_NUMBER}"))
TUNERS = _matching("'RL', 'GA' or 'RL,GA'", _list_of("(?:RL|GA)"))
ACCELERATION_MODE = Text(
    "text such as 'fast|step|0.9': 'fast' or 'fast1', then 'step' (ratio 0.2 to 0.9) or 'loss' "
    "(1.01 to 1.5), then the ratio if wanted",
    _is_acceleration_mode,
)
