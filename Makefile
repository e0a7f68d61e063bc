PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
METADATA := settings.ini setup.py pyproject.toml constraints.txt

.PHONY: demo test test-all check export outputs lab

demo: .venv/.package  ## Train on the bundled tickets and show the result
	$(BIN)/acat-ascm demo

test: check  ## Everything that must hold before a commit
	$(BIN)/nbdev-test --n-workers 0
	$(BIN)/pytest -q -m "not slow"

test-all: test  ## The same, then the slow tests: every family of pretrained backbone
	$(BIN)/pytest -q -m slow

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/export.py --check
	$(BIN)/mypy

export: .venv/.dev  ## Write acat_ascm/ and README.md from the notebooks
	$(BIN)/python tools/export.py

outputs: .venv/.dev  ## Run the notebooks, and store their outputs in them
	HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/nbdev-test --n-workers 0 --save
	$(BIN)/nbdev-clean

lab: .venv/.dev  ## Open the notebooks
	$(BIN)/jupyter lab nbs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: $(METADATA) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: $(METADATA) | $(BIN)/python
	$(INSTALL) ".[experiments,dev]"
	touch $@ .venv/.package
