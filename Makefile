PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
KERNELS := $(wildcard npu_bridge/ops/kernels/*.cc npu_bridge/ops/kernels/*.h)

# uv installs several times faster than pip, but does not read pip's settings, such as a mirror.
pip_install = $(BIN)/uv pip install --quiet --python $(BIN)/python $(1) || $(BIN)/pip install --quiet $(1)

# Only `make install` compiles all bytecode. Otherwise a module's is kept from its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long differential kills wheel bench lint install clean

run: $(INSTALLED)
	$(BIN)/python examples/train_digits.py

# Three workers keep two cores busy while a test waits for its ranks.
PYTEST = $(BIN)/python -m pytest --numprocesses 3 --dist worksteal

test: $(INSTALLED)
	$(PYTEST) -m 'not long'

test-long: $(INSTALLED)
	$(PYTEST)

differential: $(INSTALLED)
	$(BIN)/python -m tests.differential.long_run 0 5000
	$(BIN)/python -m tests.differential.long_run 0 2000 --tensorflow 2

kills: $(INSTALLED)
	$(BIN)/python -m tests.training.checkpoints.kills 1 100
	$(BIN)/python -m tests.training.checkpoints.kills 2 100

wheel: $(INSTALLED)
	.ci/wheel

# BENCH_FULL=1 adds the smaller models, the commands, AscendCL, atc, sharding and the overheads.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

install: export UV_COMPILE_BYTECODE = 1
install: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Built without isolation, so that TensorFlow is downloaded and unpacked once, not twice.
$(INSTALLED): setup.cfg setup.py pyproject.toml $(KERNELS) | $(BIN)/python
	-$(BIN)/pip install --quiet --only-binary uv 'uv>=0.8'
	$(call pip_install,'setuptools>=70.1' 'tensorflow==2.22.*' 'numpy<2.6')
	$(call pip_install,--no-build-isolation --editable '.[dev]')
	touch $@

clean:
	rm -rf .venv build dist *.egg-info npu_bridge/ops/kernels/libkernels.so npu_bridge/ops/kernels/build.json
