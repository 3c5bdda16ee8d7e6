PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OTHERS := .platforms

# Emulation is slow, so ARM runs the gradient, file and command tests, and the others run those and more.
ARM_TESTS := tests/nn/test_gradients.py tests/nn/test_model_file.py tests/robustness/test_writing.py \
	tests/data/test_images.py tests/data/test_records.py tests/test_whole_program.py
WIDER_TESTS := $(ARM_TESTS) tests/compiler/test_language.py tests/compiler/test_runtime.py \
	tests/train/test_checkpoints.py tests/data tests/tables tests/tasks tests/ecosystem/test_search.py

.PHONY: demo test test-slow test-platforms test-windows test-arm test-lowest lint bench docs

demo: $(VENV)/.installed
	mkdir -p demo
	$(BIN)/sprat train --out demo/motion.safetensors
	$(BIN)/sprat export demo/motion.safetensors --format c --out demo --name motion

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto

test-slow: $(VENV)/.installed-test $(VENV)/.installed-test-slow
	$(BIN)/pytest -q -m slow

test-platforms: $(BIN)/uv
	$(MAKE) --jobs 2 --output-sync --keep-going test-windows test-arm

test-windows: $(OTHERS)/windows/site/.installed
	$(call test-in,windows) $(WIDER_TESTS)

test-arm: $(OTHERS)/arm/site/.installed
	$(call test-in,arm) $(ARM_TESTS)

test-lowest: $(OTHERS)/lowest/.installed
	$(call test-in,lowest/bin) $(WIDER_TESTS) tests/export/test_onnx*.py tests/export/test_tflite_import.py tests/ecosystem/test_sklearn_checks.py

# PyTorch is not there, so its tests skip even in CI.
test-in = env -u CI -u SPRAT_DATA PYTHONPATH=$(CURDIR)/src $(OTHERS)/$1/python -m pytest -q -p no:cacheprovider

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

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

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

$(OTHERS)/windows/python $(OTHERS)/arm/python: $(OTHERS)/%/python: scripts/platforms/%.sh
	$< $(@D)

wheels-windows := x86_64-pc-windows-msvc
wheels-arm := aarch64-manylinux_2_36

$(OTHERS)/%/site/.installed: $(OTHERS)/%/python pyproject.toml | $(BIN)/uv
	rm -rf $(@D)
	$(BIN)/uv pip install -q --python $(BIN)/python --target $(@D) --python-platform $(wheels-$*) \
		--python-version 3.11 --compile-bytecode -r pyproject.toml --extra test-light
	touch $@

# The lowest version of all that pyproject.toml names for users, then test tools that go with those.
$(OTHERS)/lowest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) --resolution lowest-direct -r pyproject.toml \
		$(addprefix --extra ,onnx plot search sklearn tflite xlsx)
	$(BIN)/uv pip freeze -q --python $(@D) >$(@D)/versions.txt
	$(BIN)/uv pip install -q --python $(@D) -c $(@D)/versions.txt -r pyproject.toml --extra test-light ai-edge-litert onnxruntime
	touch $@
