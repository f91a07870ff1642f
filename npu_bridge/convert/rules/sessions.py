"""Gives each call that opens a session a config that asks for the device."""

from __future__ import annotations

import libcst as cst

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile

_SUPERVISED = "master config"
#: The parameters of each, up to its config.
_OPENERS = {
    "tf.Session": "target graph config",
    "tf.InteractiveSession": "target graph config",
    "tf.train.MonitoredTrainingSession": "master is_chief checkpoint_dir scaffold hooks "
    "chief_only_hooks save_checkpoint_secs save_summaries_steps save_summaries_secs config",
    "tf.train.SingularMonitoredSession": "hooks scaffold master config",
    "tf.train.ChiefSessionCreator": "scaffold master config",
    "tf.train.WorkerSessionCreator": "scaffold master config",
    "tf.train.Supervisor().managed_session": _SUPERVISED,
    "tf.train.Supervisor().prepare_or_wait_for_session": _SUPERVISED,
    "tf.train.Supervisor().PrepareSession": _SUPERVISED,
    "tf.train.SessionManager().wait_for_session": _SUPERVISED,
    "tf.train.SessionManager().prepare_session": "master init_op saver checkpoint_dir "
    "checkpoint_filename_with_path wait_for_checkpoint max_wait_secs config",
    # These come after a dozen others, and so by keyword.
    "tf.contrib.training.train": "config",
    "slim.learning.train": "session_config",
    "slim.evaluation.evaluate_once": "session_config",
    "slim.evaluation.evaluation_loop": "session_config",
}


def wrap_argument(
    file: SourceFile, call: SourceCall, parameter: str, helper: str
) -> cst.Call | None:
    """Pass an argument through one of the adapter's helpers, which also make a missing one."""
    given = call.given(parameter)
    if file.names.of(given) == f"npu.{helper}()":
        return None
    if given is None and call.has_star_args:
        file.report(
            call.original,
            f"The arguments behind * or ** may hold a {parameter}, so none was added. The import "
            "of npu_init still sends this to the device.",
            f"Pass {parameter}={helper}(...) by name.",
        )
        return None
    if given is None:
        call.set(parameter, file.code(f"${helper}()"))
    else:
        call.set(parameter, file.code(f"${helper}({{given}})", given=call.ported(parameter)))
    return call.node


def _config_rule(parameters: str) -> Rule:
    *before, config = parameters.split()
    by_position = parameters if before else ""
    return by_position, lambda file, call: wrap_argument(file, call, config, "npu_config_proto")


def _monitored(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if call.given("session_creator") or call.has_star_args:
        return None
    call.set(
        "session_creator", file.code("$tf.train.ChiefSessionCreator(config=$npu_config_proto())")
    )
    return call.node


def _clear_keras(file: SourceFile, call: SourceCall) -> cst.Call:
    return call.with_function(file.code("$npu_clear_session"))


RULES: dict[str, Rule] = {
    **{name: _config_rule(parameters) for name, parameters in _OPENERS.items()},
    "tf.train.MonitoredSession": ("session_creator", _monitored),
    "tf.keras.backend.clear_session": ("", _clear_keras),
}
