PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint bench docs

demo: $(VENV)/.installed
	mkdir -p demo
	$(BIN)/sprat train --out demo/motion.safetensors
	$(BIN)/sprat export demo/motion.safetensors --format c --out demo --name motion

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto

test-slow: $(VENV)/.installed-test $(VENV)/.installed-test-slow
	$(BIN)/pytest -q -m slow tests/ecosystem

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.predicting
	$(BIN)/python -m benchmarks.everywhere
	$(BIN)/python -m benchmarks.everywhere --avx2
	$(BIN)/python -m benchmarks.startup
	$(BIN)/python -m benchmarks.loading
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.firmware
	$(BIN)/python -m benchmarks.grid_search

docs: $(VENV)/.installed-test
	$(BIN)/python -m scripts.api_page
	$(BIN)/python -m benchmarks.chart

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
