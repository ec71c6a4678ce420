VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
TESTS := $(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/cluster --ignore tests/services

.PHONY: setup demo test test-slow test-cluster lint bench docs constraints

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -V 2>/dev/null | grep -qF 'Python $(VERSION).' || \
		{ echo "Shortlist needs Python $(VERSION). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	@echo "Installing the libraries into .venv. That takes a minute or two."
	$(BIN)/python -V 2>/dev/null | grep -qF 'Python $(VERSION).' && test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --upgrade uv
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/shortlist demo

test: setup
	$(TESTS) -m "not java and not slow"

# Long stories of a home, those on Apache Spark, and homes that the released commits make, from the git history.
test-slow: setup
	$(TESTS) -m "java or slow"

test-cluster: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup tests/cluster tests/services

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Some machines pin OpenBLAS to an old kernel, which would slow the peers.
bench: setup
	$(INSTALL) --editable '.[bench]'
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.retail

docs: setup
	$(BIN)/python -m shortlist.config.reference > docs/settings.md

# Moves every pin to the newest version that pyproject.toml allows.
constraints: setup
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version $(VERSION) --upgrade \
		--no-header --no-annotate --output-file constraints.txt
