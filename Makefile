PYTHON ?= python3
NEWEST_PYTHON ?= $(or $(shell pyenv prefix 3.13 2>/dev/null),3.13)
BIN := .venv/bin

.PHONY: test quick lint demo reference graphs bounds lowest newest

# Files run in their order, so that the whole fits start early and both workers end together.
test: lint .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

quick: .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/kernels
	$(BIN)/blur3d demo

reference: .venv/installed
	$(BIN)/python docs/reference.py

graphs: .venv/installed
	$(BIN)/python tools/export_network.py

# The tests that need no PyTorch, at both ends of the ranges in pyproject.toml.
bounds: lowest newest

lowest: RESOLVE = --resolution lowest-direct
lowest: INTERPRETER = 3.11
newest: INTERPRETER = $(NEWEST_PYTHON)
lowest newest: .venv/installed
	$(BIN)/uv venv --clear --python $(INTERPRETER) .venv/$@
	$(BIN)/uv pip install --python .venv/$@ $(RESOLVE) --refresh-package blur3d ".[light-tests]"
	.venv/$@/bin/pytest tests

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@

# Numba's cache does not notice a change to a helper or constant in another file.
.venv/kernels: .venv/installed $(shell grep -rlE 'numba|simd|kernel' src --include='*.py')
	find src -name '*.nb[ic]' -delete
	touch $@
