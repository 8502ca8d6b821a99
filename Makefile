# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
# The tests start many processes, each of which would compile Nistor again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-tools lint

demo: .venv/.with-base
	$(BIN)/nistor up --demo

test: .venv/.with-test
	$(PYTEST)

# The tests that also need Chromium, Node.js and the BigQuery emulator.
test-tools: .venv/.with-dev
	scripts/install-tools.sh
	$(PYTEST) -m tools

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "Nistor needs Python 3.15 or later. Install it, then: make PYTHON=python3.15"; exit 1; }
	@$(PYTHON) -m venv .venv || \
		{ echo "Python's venv module is missing. On Debian or Ubuntu: apt install python3-venv"; exit 1; }

# Each set of extras holds the smaller ones.
.venv/.with-%: pyproject.toml | $(BIN)/pip
	scripts/pip-install.sh .venv --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@ .venv/.with-base $(if $(filter dev,$*),.venv/.with-test)
