PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lab test lint pin benchmark publish

demo: .venv/installed  ## both papers' headline tables
	$(BIN)/reidkit reproduce

lab: .venv/installed  ## the notebooks, in JupyterLab
	$(BIN)/jupyter lab notebooks/start/tour.ipynb

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pin: .venv/installed  ## after a change to code that is in a run's key
	$(BIN)/python tests/runs/pin.py $(NEW)

benchmark: .venv/installed
	$(BIN)/python -m benchmarks

# After `reidkit reproduce all`. Only generated people may be committed.
PUBLISHED_FIGURES := lpgat/table1_sysu_matches lpgat/sec1_local_features_people lpgat/fig7_similarity \
	cminfonet/sec1_saliency_search_gates cminfonet/fig5_tsne
publish:
	rm -rf outputs/published
	for paper in lpgat cminfonet; do \
		mkdir -p outputs/published/tables/$$paper outputs/published/figures/$$paper && \
		cp outputs/tables/demo/generated-*/$$paper/table*.md outputs/tables/demo/generated-*/$$paper/table*.csv \
			outputs/published/tables/$$paper || exit 1; \
	done
	for figure in $(PUBLISHED_FIGURES); do \
		cp outputs/figures/demo/generated-sysu/$$figure.png outputs/published/figures/$$figure.png || exit 1; \
	done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
