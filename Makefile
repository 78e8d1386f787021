PYTHON ?= python3
BIN := .venv/bin

RESULTS ?= experiments/reproduction/results
SWEEPS ?= paper bonus-tuning bonus undelayed preset redistribute delays older-walker other-arms large minatar ddpg
WORKERS ?= 2

.PHONY: install demo test lint figures reproduce

install: .venv/installed

demo: .venv/installed
	$(BIN)/lirpg sweep demo --out=runs/demo --workers=2 --together=8
	$(BIN)/lirpg report runs/demo --out=runs/demo-report --metric=episode_length \
		--name "Learned weights" preset=terms/cartpole \
		--name "Fixed weights" preset=terms/cartpole-frozen \
		--name "No advice" preset=terms/cartpole-plain \
		--task-name "CartPole with advice" env.id=lirpg/AdvisedCartPole-v0

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -n 2
	$(BIN)/lint-imports

figures: .venv/installed
	$(BIN)/python experiments/reproduction/draw.py "$(RESULTS)"
	$(BIN)/python -m experiments.studies.draw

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
