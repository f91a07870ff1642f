import threading

import pytest

from npu_bridge.inference import ModelParallelRunner, RunnerConfig
from npu_bridge.models.served import ServedModel
from tests.stored_models import freeze

PATIENCE = 60


@pytest.fixture(scope="session")
def mlp_path(tmp_path_factory):
    return freeze(tmp_path_factory.mktemp("model") / "mlp.pb")


@pytest.fixture
def start(mlp_path, tmp_path):
    """Give a runner of the MLP, or of the graph that `build` makes. It is freed afterwards."""
    runners = []

    def start(context=None, build=None, **settings):
        runners.append(ModelParallelRunner())
        path = freeze(tmp_path / "model.pb", build) if build else mlp_path
        runners[-1].init(path, RunnerConfig(context, **settings))
        return runners[-1]

    yield start
    for runner in runners:
        runner.free()


class Gate:
    """Between `shut` and `open`, each run of a model stops before it starts."""

    def __init__(self):
        self.runs = []
        self._arrivals = threading.Semaphore(0)
        self._is_open = threading.Event()
        self.open = self._is_open.set
        self.shut = self._is_open.clear
        self.open()

    def pass_through(self, inputs):
        self.runs.append((threading.current_thread(), [array.shape for array in inputs]))
        if not self._is_open.is_set():
            self._arrivals.release()
            assert self._is_open.wait(PATIENCE)

    def await_run(self):
        assert self._arrivals.acquire(timeout=PATIENCE)

    def occupy(self, runner, inputs, **arguments):
        self.shut()
        future = runner.predict_async(inputs, **arguments)
        self.await_run()
        self.runs.clear()
        return future


@pytest.fixture
def gate(monkeypatch, start):
    gate, run = Gate(), ServedModel.run

    def gated(model, inputs, stream=None, **settings):
        gate.pass_through(inputs)
        return run(model, inputs, stream, **settings)

    monkeypatch.setattr(ServedModel, "run", gated)
    yield gate
    gate.open()
