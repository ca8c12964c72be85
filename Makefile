PYTHON ?= python3
TORCH ?= torch==2.16.0
BIN := .venv/bin

.PHONY: gensim demo test test-install test-checkpoints lint docs benchmark

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps "fastai>=2.9.6,<2.10"
	$(if $(shell command -v micromamba),$(MAKE) gensim,@echo "No micromamba, so the tests that need gensim will be skipped.")
	touch $@

# PyPI has no gensim that builds for this Python.
gensim: .venv/installed
	$(BIN)/pip install --quiet smart_open
	micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/.venv/conda --channel conda-forge "gensim>=4.4[build=py314*]"
	cp -R .venv/conda/lib/python3.14/site-packages/gensim* .venv/lib/python3.14/site-packages

.venv/installed-peers: .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[dev,peers]"
	touch $@

demo: .venv/installed
	$(BIN)/polyseme finetune examples/reviews.csv --out build/sentiment --overwrite
	$(BIN)/polyseme evaluate build/sentiment examples/test.csv
	$(BIN)/polyseme predict build/sentiment examples/new.csv

test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-install: .venv/installed-dev
	tests/install/check.sh

test-checkpoints: .venv/installed-dev
	$(BIN)/pytest -m checkpoints

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m polyseme.catalog.guide.page docs/families.md
	$(BIN)/python -m polyseme.cli.reference docs/reference.md

benchmark: .venv/installed-peers
	$(BIN)/python -m benchmarks $(ROWS)
