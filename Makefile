PYTHON ?= python3
BIN := .venv/bin

.PHONY: test quick lint demo

test: lint .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile

quick: .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/kernels
	$(BIN)/blur3d demo

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@

# Numba's cache does not notice a change to a helper or constant in another file.
.venv/kernels: .venv/installed $(shell grep -rlE 'numba|simd|kernel' src --include='*.py')
	find src -name '*.nb[ic]' -delete
	touch $@
