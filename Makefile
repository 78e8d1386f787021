PYTHON ?= python3
BIN := .venv/bin

RESULTS ?= experiments/results/reproduction
SWEEPS ?= paper undelayed tuning preset redistribute delays older-walker other-arms large minatar ddpg
WORKERS ?= 2

.PHONY: install demo test lint figures reproduce

install: .venv/installed

demo: .venv/installed
	$(BIN)/lirpg train quickstart

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: .venv/installed
	$(BIN)/python experiments/reproduction/draw.py "$(RESULTS)"

# A failed run stops no later sweep, but Ctrl-C or bad input does.
reproduce: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[minatar]"
	failed=0; for name in $(SWEEPS); do \
		$(BIN)/lirpg sweep experiments/reproduction/$$name.yaml --workers=$(WORKERS) \
			--out="runs/$(notdir $(abspath $(RESULTS)))/$$name" --export="$(RESULTS)/$$name.jsonl" \
			|| { failed=$$?; [ $$failed = 1 ] || break; }; \
	done; exit $$failed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
