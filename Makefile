PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 $(BIN)/pytest -n 2 --dist loadgroup

.PHONY: demo lab test test-slow lint pin benchmark gpu-report publish

demo: .venv/installed  ## both papers' headline tables
	$(BIN)/reidkit reproduce

lab: .venv/installed  ## the notebooks, in JupyterLab
	$(BIN)/jupyter lab notebooks/start/tour.ipynb

test: .venv/installed  ## the quick tests, which need no network
	$(PYTEST) -m "not slow"

test-slow: .venv/installed  ## the rest: whole notebooks, a browser, Slurm and steps at the papers' size
	$(PYTEST) -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pin: .venv/installed  ## after a change to code that is in a run's key
	$(BIN)/python tests/runs/pin.py $(NEW)

benchmark: .venv/installed
	$(BIN)/python -m benchmarks

gpu-report: .venv/installed  ## every GPU measurement, within half an hour
	$(BIN)/python -m benchmarks.gpu

SCALE ?= demo
publish: .venv/installed  ## the tour and the lessons, executed, in outputs/published; stored runs are reused
	$(BIN)/python tools/publish.py --scale $(SCALE) $(NOTEBOOKS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
