PYTHON ?= python3
BIN := .venv/bin
# This range of versions must match requires-python in pyproject.toml.
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'

.PHONY: demo test test-slow lint new-venv

demo: .venv/installed
	$(BIN)/train experiment=demo
	$(BIN)/predict "The plot was dull, but the acting was wonderful." "The ending was not good."

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	@$(BIN)/python $(IS_SUPPORTED) 2>/dev/null || $(MAKE) --no-print-directory new-venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

new-venv:
	@$(PYTHON) $(IS_SUPPORTED) || { echo "sentilab needs Python 3.11 to 3.13, which $(PYTHON) is not. Name one, as in: make PYTHON=python3.13" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv || { rm -rf .venv; exit 1; }
