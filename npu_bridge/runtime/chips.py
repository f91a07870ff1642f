"""The table of chips. ``docs/chips.md`` gives each fact's source, or says that it is inferred."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass, replace

from npu_bridge.base.messages import must_be, suggestion
from npu_bridge.runtime.errors import ConfigurationError

_GIB = 1024**3


class Overflow(enum.Enum):
    """What becomes of a value that is too large. ``set_device_sat_mode`` changes a default."""

    SATURATES = "saturates"
    SATURATES_BY_DEFAULT = "saturates by default"
    INF_BY_DEFAULT = "inf by default"


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One chip. The defaults are those of the chips that only infer."""

    #: As ``--soc_version`` spells it.
    name: str
    #: The chips of one family differ only in their memory, and run each other's models.
    family: str
    #: The pattern of its family's names, after ``Ascend``.
    names: str
    memory: int
    #: The folder of its op table in the vendor's toolkit.
    table_name: str
    overflow: Overflow = Overflow.SATURATES
    #: The default precision modes. A chip that cannot train has none for training.
    training_mode: str | None = None
    inference_mode: str = "force_fp16"
    has_bfloat16: bool = False
    #: Whether each op that has float16 has float32 too. Its products can then take HF32.
    has_float32: bool = False
    #: Whether a float16 sigmoid is rounded, and saturates, at each step of ``1 / (1 + exp(-x))``.
    rounds_inside_sigmoid: bool = False
    #: Whether programs can run on the chip's own CPU, as on a board, and share its memory.
    has_device_mode: bool = False

    def default_mode(self, *, is_training: bool) -> str:
        return (is_training and self.training_mode) or self.inference_mode


ASCEND_910 = Chip(
    name="Ascend910",
    family="Ascend 910",
    names="910([AB]|Pro[AB]|PremiumA)?",
    memory=32 * _GIB,
    table_name="ascend910",
    training_mode="allow_fp32_to_fp16",
)
_ATLAS_A2 = Chip(
    name="Ascend910B3",
    family="Atlas A2",
    names="910B([1-4]C?|C|4-1)",
    memory=64 * _GIB,
    table_name="ascend910b",
    overflow=Overflow.INF_BY_DEFAULT,
    training_mode="must_keep_origin_dtype",
    has_bfloat16=True,
    has_float32=True,
)
#: One chip of each family.
CHIPS = (
    ASCEND_910,
    _ATLAS_A2,
    replace(
        _ATLAS_A2,
        name="Ascend910_9391",
        family="Atlas A3",
        names=r"910_93\d\d",
        table_name="ascend910_93",
    ),
    Chip(
        name="Ascend310",
        family="Ascend 310",
        names="310",
        memory=8 * _GIB,
        table_name="ascend310",
        rounds_inside_sigmoid=True,
        has_device_mode=True,
    ),
    Chip(
        name="Ascend310P3",
        family="Ascend 310P",
        names="310P[1-7]?|610|710",
        memory=24 * _GIB,
        table_name="ascend310p",
    ),
    Chip(
        name="Ascend310B1",
        family="Ascend 310B",
        names="310B[1-7]?",
        memory=12 * _GIB,
        table_name="ascend310b",
        has_device_mode=True,
    ),
)
#: The chips that have less than the rest of their family.
_MEMORY = {"Ascend910B4": 32 * _GIB, "Ascend310B4": 8 * _GIB}


def chip_named(name: object, source: str = "soc") -> Chip:
    """Return the chip of this name, in any letter case. An error names the argument `source`."""
    for chip in CHIPS:
        if match := re.fullmatch(f"Ascend({chip.names})", str(name).strip(), re.I | re.ASCII):
            model = match[1].upper().replace("PRO", "Pro").replace("PREMIUM", "Premium")
            spelt = f"Ascend{model}"
            return replace(chip, name=spelt, memory=_MEMORY.get(spelt, chip.memory))
    examples = ", ".join(f"{chip.name} ({chip.family})" for chip in CHIPS)
    hint = suggestion(str(name), (chip.name for chip in CHIPS))
    raise ConfigurationError(f"{must_be(source, f'a chip, such as {examples}', name)}.{hint}")


def run_mode_named(name: object, source: str = "run_mode") -> str:
    """Return "host" or "device", which may be spelt as ``ACL_DEVICE`` is, in any letter case."""
    mode = str(name).strip().lower().removeprefix("acl_")
    if mode not in ("host", "device"):
        raise ConfigurationError(must_be(source, "'host' or 'device'", name))
    return mode


def differences(old: Chip, new: Chip) -> list[str]:
    """Return a line for each fact that is not the same on both chips."""
    before, after = _facts(old), _facts(new)
    return [f"{key}: {before[key]} -> {after[key]}" for key in before if before[key] != after[key]]


def _facts(chip: Chip) -> dict[str, str]:
    return {
        "Memory": f"{chip.memory // _GIB} GiB",
        "Overflow": chip.overflow.value,
        "Default mode in training": chip.training_mode or "cannot train",
        "Default mode in inference": chip.inference_mode,
        "bfloat16": "yes" if chip.has_bfloat16 else "no",
        "float32 convolutions": "yes, in HF32" if chip.has_float32 else "only through float16",
        "float16 sigmoid": "at least 1 / 65504" if chip.rounds_inside_sigmoid else "reaches 0",
    }
