PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: help setup demo test lint wheel bench survey

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 10

setup: $(VENV)/ready ## Make an environment with an editable install, which rebuilds itself on import

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	python -m pip install -q uv
	uv pip install -q -p $(VENV) --group build --group test --group lint
	uv pip install -q -p $(VENV) --no-build-isolation -e . -Cbuild-dir=build/dev
	touch $@

demo: setup ## Fit a real data set, and time a million rows
	python examples/demo.py

test: setup ## Run the tests
	python -m pytest -q -n auto

lint: setup ## Run ruff, cython-lint and mypy
	ruff check .
	ruff format --check .
	cython-lint src/*.pyx src/*.pxd fastreg/*.pxd
	mypy

wheel: setup ## Build the sdist, and the wheel from it, in dist/
	python -m build --no-isolation
