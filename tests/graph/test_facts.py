import pytest
import tensorflow as tf

from npu_bridge.graph import facts

REGISTERED = [name for name in dir(tf.raw_ops) if name[0].isupper()]
TABLE = {name: ops for name, ops in vars(facts).items() if isinstance(ops, facts.Ops)}


def test_every_listed_op_exists():
    listed = set().union(*(ops.families for ops in TABLE.values()))
    assert listed - set(map(facts.family, REGISTERED)) == set()


def test_an_unknown_op_gets_the_safest_answers():
    said = {name for name, ops in TABLE.items() if name[0] != "_" and "SomeonesOwnOp" in ops}
    assert said == {
        "STATEFUL",
        "HAS_EFFECT",
        "WRITES_STATE",
        "GIVES_DATA",
        "MAY_WAIT",
        "LEAVES_A_TRACE",
    }


@pytest.mark.parametrize(
    ("row", "members", "others"),
    [
        (
            "UPDATES_VARIABLE",
            "Assign ResourceApplyKerasMomentum ScatterNdAdd StridedSliceAssign ResourceCountUpTo",
            "ScatterNd TensorScatterAdd ReadVariableOp ResourceGather IsVariableInitialized",
        ),
        ("WRITES_STATE", "DestroyResourceOp RngReadAndSkip QueueEnqueueV2", "RefSwitch RefEnter"),
        ("RANDOM", "RandomUniform FractionalMaxPool LogUniformCandidateSampler", "RandomGammaGrad"),
        ("READS_INPUT", "IteratorGetNext QueueDequeueManyV2 MapUnstage", "IteratorV2 QueueSizeV2"),
        ("GIVES_DATA", "Placeholder PyFuncStateless RestoreV2", "CheckNumerics StackPopV2 Assign"),
        ("MAY_WAIT", "EagerPyFunc QueueDequeueV2 MutexLock MapDefun", "MatMul MapDataset While"),
    ],
)
def test_the_registry_and_the_lists_together(row, members, others):
    assert [op for op in (*members.split(), *others.split()) if op in TABLE[row]] == members.split()


def test_whatever_updates_a_variable_writes_state_and_stores():
    updates = [op for op in REGISTERED if op in facts.UPDATES_VARIABLE]
    assert len(updates) > 80
    assert all(op in facts.WRITES_STATE and op in facts.STORES for op in updates)
