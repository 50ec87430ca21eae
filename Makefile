PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow test-gpu lint bench bench-quality

install: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.bench: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@

demo: install
	$(BIN)/python examples/drawn_parts.py runs/parts
	$(BIN)/raysgl search runs/parts --backbone pixels --out runs/demo --overwrite
	$(BIN)/raysgl score runs/demo runs/parts/test --out runs/demo.csv --maps runs/demo-maps --report runs/demo.html
	@echo "Open runs/demo.html for the heat maps. To run it as a line:"
	@echo "  $(BIN)/raysgl serve runs/demo --out runs/line --watch runs/parts/test"

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m slow

# It installs nothing, so that it also runs where there is only torch, NumPy and scikit-learn.
test-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	if command -v biome >/dev/null; then biome ci; else echo "Biome is not installed, so the page is not linted."; fi

# Both need RAYSGL_DATA: see docs/benchmarks.md.
bench: .venv/.bench
	for name in trainer search embedding serving line scale growth review million; do $(BIN)/python -m benchmarks.$$name || exit; done

bench-quality: .venv/.bench
	for name in cleaning flags small copies quick detection defects verdicts ensembles boxes papers; do $(BIN)/python -m benchmarks.$$name || exit; done
