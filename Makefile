PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs bench clean

demo: $(VENV)/.has-run
	$(BIN)/ltvtool run sample_data/events.csv.gz sample_data/ad_revenue.csv.gz \
		--users sample_data/users.csv --costs sample_data/costs.csv \
		--calendar sample_data/calendar.csv --by channel,campaign -o out/demo

test: lint
	POLARS_MAX_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.has-dev
	$(BIN)/python -m ltvtool.cli.reference > docs/commands.md
	$(BIN)/python -m ltvtool.cli.stub > ltvtool/__init__.pyi

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf $(VENV) out build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
