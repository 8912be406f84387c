PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test demo

install: .venv/installed

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

demo: install
	$(BIN)/hyprl train wildfire --set size=5

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,dev]'
	touch $@
