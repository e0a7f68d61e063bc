PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# To save time pip compiles nothing, so Python must be free to cache the few modules that it imports.
unexport PYTHONDONTWRITEBYTECODE
METADATA := settings.ini setup.py pyproject.toml constraints.txt
# The tests' tiny models gain nothing from a second thread, so each core gets a process of its own.
ONE_THREAD := OMP_NUM_THREADS=1
# With this limit `auto` chooses fp32 on any CPU, as tests/conftest.py has it do. int8 is tested apart, with no limit.
FP32 := ONEDNN_MAX_CPU_ISA=AVX2
# The tutorials train real models, so tests/test_tutorials.py runs them with a tiny one.
NOTEBOOKS := --n-workers 0 --skip-folder-re "^[_.]|^tutorials$$"
# Where `make test-oldest` keeps its own environment.
OLDEST ?= .venv-oldest

# The tests, with the Python in the folder $(1).
define pytest
$(ONE_THREAD) $(1)/pytest -q -m "not (slow or site or install)" --numprocesses 2 --dist worksteal --ignore tests/test_int8.py
ONEDNN_MAX_CPU_ISA=DEFAULT $(1)/pytest -q -m "not slow" tests/test_int8.py
endef

.PHONY: demo test test-oldest test-all test-gpu check notebooks pytest export outputs tutorials docs test-site test-installs lab

demo: .venv/.package  ## Train on the bundled tickets and show the result
	$(BIN)/acat-ascm demo

test: .venv/.dev  ## Everything that must hold before a commit
	$(ONE_THREAD) $(FP32) $(MAKE) --no-print-directory --jobs 3 check notebooks pytest

test-oldest: | $(OLDEST)/bin/python  ## The tests, beside the oldest versions that the package accepts
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --constraint constraints-oldest.txt --editable ".[experiments,onnx,dev]"
	$(call pytest,$(OLDEST)/bin)

test-all: test  ## The same, then the slow tests: every family of pretrained backbone
	$(BIN)/pytest -q -m slow

test-gpu: .venv/.dev  ## The tests that need CUDA, then the time of a step of each method. Nothing is downloaded
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch finds no GPU.')"
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -m gpu
	mkdir -p reproduced/gpu
	HF_HUB_OFFLINE=1 $(BIN)/papermill --log-output nbs/benchmarks/gpu.ipynb reproduced/gpu/run.ipynb -p out reproduced/gpu

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/export.py --check
	$(BIN)/mypy

notebooks: .venv/.dev
	$(BIN)/nbdev-test $(NOTEBOOKS)

pytest: .venv/.dev
	$(call pytest,$(BIN))

export: .venv/.dev  ## Write acat_ascm/ and README.md from the notebooks
	$(BIN)/python tools/export.py

outputs: .venv/.dev  ## Run the notebooks, and store their outputs in them
	ACAT_ASCM_REAL_MODELS=1 HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/nbdev-test $(NOTEBOOKS) --save
	$(BIN)/nbdev-clean

tutorials: .venv/.dev  ## The same for the tutorials, which train real models
	$(BIN)/python tools/tutorials.py
	$(BIN)/nbdev-clean

# Once anyone has committed a record at the papers' size, its page is drawn again with the site.
PAPER_RECORDS := $(wildcard nbs/results/paper/records/*.json)

docs: $(if $(PAPER_RECORDS),.venv/.dev)  ## Build the site in nbs/_docs, from the notebooks' stored outputs
	$(if $(PAPER_RECORDS),$(BIN)/nbdev-test nbs/reports/paper_scale.ipynb --save)
	QUARTO_PYTHON=$(PYTHON) quarto render nbs

test-site: docs .venv/.lab  ## Open every page in a browser, and the widget in JupyterLab
	$(BIN)/pytest -q -m site

test-installs: .venv/.dev  ## Install the last commit in three ways and beside the floors, and run each
	$(BIN)/pytest -q -m install

lab: .venv/.lab  ## Open the notebooks
	$(BIN)/jupyter lab nbs

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(OLDEST)/bin/python:
	$(PYTHON) -m venv $(OLDEST)

.venv/.package: $(METADATA) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: $(METADATA) | $(BIN)/python
	$(INSTALL) ".[experiments,onnx,dev]"
	touch $@ .venv/.package

.venv/.lab: .venv/.dev
	$(INSTALL) ".[lab]"
	touch $@
