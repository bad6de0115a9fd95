PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/plain.stamp .venv/kernels.stamp
	$(BIN)/monoloc demo

test: .venv/dev.stamp .venv/kernels.stamp
	$(BIN)/pytest -q -n 3 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

.venv/plain.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@# The ONVIF emulator. Its own pins would bring a second OpenCV.
	$(BIN)/pip install --quiet --no-deps ipycam==1.3.0
	@touch $@

# Numba does not recompile a cached kernel when one that it calls from another file changes.
.venv/kernels.stamp: $(wildcard kernels/monoloc_kernels/*.py) | $(BIN)/pip
	@rm -rf kernels/monoloc_kernels/__pycache__
	@touch $@

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "monoloc needs Python 3.11 or newer: get it from your package" \
		"manager or https://www.python.org/downloads/, or name it with PYTHON=" >&2; exit 2; }
	$(PYTHON) -m venv .venv
