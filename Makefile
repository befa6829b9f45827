PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo quick test test-gpu lint docs install peers bench

demo: $(INSTALLED)
	$(BIN)/python -m stemsmith demo

# The main path through every layer, for before each commit.
QUICK := tests/config tests/models/test_contract.py tests/data/test_data.py tests/training/test_trainer.py \
	tests/separation/test_separation.py tests/evaluation/test_validation.py

quick: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/python -m pytest -q -n 2 $(QUICK) -k "not hyperace and not experimental and not blocks_compile"

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist loadgroup

# Writes runs/test-gpu.txt. `make test-gpu PARTS=first` ends within eight minutes.
test-gpu: $(INSTALLED)
	$(BIN)/python -m benchmarks on_gpu $(PARTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Writes the reference pages that come from the code, and builds the site in site/. `mkdocs serve` shows it.
docs: $(INSTALLED)
	$(BIN)/python -m docs.generate
	$(BIN)/mkdocs build

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

bench: peers
	$(BIN)/python -m benchmarks speed

# Other tools, for benchmarks only. Kept out of .venv, but run on its torch, so that comparisons are fair.
peers: .peers/installed

.peers/installed: benchmarks/peers.txt $(INSTALLED)
	rm -rf .peers
	$(BIN)/python -m pip install --no-deps --target .peers --requirement benchmarks/peers.txt
	touch $@
