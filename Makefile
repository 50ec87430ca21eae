PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint bench bench-quality

install: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.bench: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@

demo: install
	$(BIN)/raysgl search digits --out runs/demo --overwrite

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	if command -v biome >/dev/null; then biome ci; else echo "Biome is not installed, so the page is not linted."; fi

# Both need RAYSGL_DATA: see docs/benchmarks.md.
bench: .venv/.bench
	for name in trainer search embedding scale growth review million; do $(BIN)/python -m benchmarks.$$name || exit; done

bench-quality: .venv/.bench
	for name in cleaning small copies quick detection papers; do $(BIN)/python -m benchmarks.$$name || exit; done
