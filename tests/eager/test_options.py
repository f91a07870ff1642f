import json
import re

import pytest

from npu_bridge import log
from npu_bridge.base.diagnostics import refuses_option
from npu_bridge.eager import options as module
from npu_bridge.options import Options


@pytest.fixture
def options(monkeypatch):
    monkeypatch.setattr(module, "_global", module.OptionNamespace())
    monkeypatch.setattr(module, "_frozen", None)
    return module.global_options()


@pytest.fixture
def warnings():
    seen = []
    with log.listening(lambda warning: seen.append(str(warning))):
        yield seen


def assign(group, path, value):
    *parents, name = path.split(".")
    for parent in parents:
        group = getattr(group, parent)
    setattr(group, name, value)


def test_untouched_options_are_the_tables_defaults(options):
    assert module.freeze() == Options()


@pytest.mark.parametrize(
    ("path", "value", "error", "words"),
    [
        ("precison_mode", "force_fp16", ValueError, "Did you mean 'precision_mode'?"),
        ("auto_tune_mode", "RL,GA", ValueError, "It has: ac_parallel_enable, "),
        ("enable_dump", True, ValueError, "global_options().dump_config.enable_dump"),
        ("dump_config", True, ValueError, "is a group"),
        ("precision_mode", "force_fp61", ValueError, "Did you mean 'force_fp16'?"),
        ("precision_mode", None, ValueError, "Received: None"),
        ("hcom_parallel", "1", TypeError, "one of True, False"),
        ("graph_run_mode", 2, ValueError, "one of 0, 1"),
        ("jit_compile", True, TypeError, "jit_compile must be"),
        ("aoe_config.aoe_mode", 1, ValueError, "one of '1', '2', '4'"),
        ("dump_config.dump_mode", None, TypeError, "dump_mode must be"),
        ("graph_memory_max_size", "much", ValueError, "a number of bytes"),
        ("stream_sync_timeout", "soon", ValueError, "an integer >= -1"),
    ],
)
def test_a_bad_assignment_is_refused_and_changes_nothing(options, path, value, error, words):
    before = options.as_dict()
    with pytest.raises(error, match=re.escape(words)) as caught:
        assign(options, path, value)
    assert refuses_option(caught.value)
    assert options.as_dict() == before


def test_every_listed_value_is_accepted_and_read_back_as_text(options):
    for path, names in module._LAYOUT.items():
        for name in names.split():
            holder = next(each for each in module._options_of(options) if each.name == name)
            for value in holder.optional or ():
                assign(options, f"{path}.{name}".lstrip("."), value)
                number = int(value) if isinstance(value, bool) else value
                assert options.as_dict().get(name) == (None if value is None else str(number))
                holder.parse(holder.value)


def test_an_option_reads_as_a_holder(options):
    options.hcom_parallel = 0
    holder = options.hcom_parallel
    assert (holder.value, holder.default, holder.optional) == ("0", True, [True, False])
    assert options.precision_mode.value is None
    assert options.dump_config.as_dict()["dump_mode"] == "output"
    assert not hasattr(options, "enable_dump")


def test_groups_become_one_set_of_options(options, tmp_path):
    options.graph_memory_max_size = "21*1024*1024*1024"
    options.variable_memory_max_size = 4.0 * 1024**3
    options.graph_exec_timeout = "20"
    options.dump_config.enable_dump, options.dump_config.dump_path = True, tmp_path
    options.dump_config.dump_step = 2
    options.experimental.model_deploy_config.model_deploy_mode = "SPMD"
    options.profiling_config.enable_profiling = 1
    changed = module.freeze().changed()
    assert json.loads(changed.pop("profiling_options"))["task_trace"] == "on"
    assert changed == {
        "graph_memory_max_size": 21 * 1024**3,
        "variable_memory_max_size": 4 * 1024**3,
        "graph_exec_timeout": 20,
        "enable_dump": True,
        "dump_path": str(tmp_path),
        "dump_step": "2",
        "experimental_model_deploy_mode": "SPMD",
        "profiling_mode": True,
    }


def test_an_option_is_checked_once_its_feature_is_on(options, tmp_path):
    dump = options.dump_config
    dump.dump_path, dump.dump_step = tmp_path, "soon"
    dump.enable_dump = True
    with pytest.raises(ValueError, match="dump_step"):
        module.freeze()
    with pytest.raises(ValueError, match="dump_step"):
        dump.dump_step = "later"
    dump.enable_dump = False
    assert module.freeze() == Options()


def test_a_late_change_warns_and_has_no_effect(options, warnings):
    options.precision_mode = "force_fp16"
    frozen = module.freeze()
    options.precision_mode = "force_fp16"
    module.run_context_options().experimental.graph_memory_optimize_config.recompute = "auto"
    assert warnings == []
    options.precision_mode = "force_fp32"
    assert len(warnings) == 1 and "precision_mode is set after" in warnings[0]
    assert module.freeze() is frozen and frozen.precision_mode == "force_fp16"


def test_a_deprecated_option_warns_when_it_is_read(options, warnings):
    options.op_debug_level = 1
    assert warnings == []
    module.freeze()
    assert warnings == ["The option op_debug_level is deprecated on a card."]
