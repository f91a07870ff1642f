"""Makes AutoGraph turn ``for batch in dataset`` into a loop of the function that it traces.

Stock TensorFlow makes the loop's body a stage of the dataset, where no pass of the device sees it.
"""

from __future__ import annotations

from typing import Any

from tensorflow.python.autograph.operators import control_flow
from tensorflow.python.data.ops import dataset_ops

from npu_bridge import log


def loop_over_iterators() -> None:
    """Make such loops read an iterator. One that changes a tensor's shape stays as it was."""
    registry = control_flow.for_loop_registry._registry
    stock = registry[dataset_ops.DatasetV2]

    def loop(
        dataset: Any, test: Any, body: Any, get_state: Any, set_state: Any, *rest: Any
    ) -> None:
        state = get_state()
        try:
            control_flow.for_stmt(iter(dataset), test, body, get_state, set_state, *rest)
        except ValueError as error:
            set_state(state)
            stock(dataset, test, body, get_state, set_state, *rest)
            log.warn_once(
                "A loop over a dataset runs on the host, so it is not rounded, dumped or profiled. "
                f"Give shape_invariants to tf.autograph.experimental.set_loop_options. {error}"
            )

    registry[dataset_ops.DatasetV2] = loop
