PYTHON ?= python3
BIN := .venv/bin
OLDEST := $(shell sed -n 's/ *scikit-learn>=//p' setup.cfg)

.PHONY: demo test test-oldest lint docs

demo: .venv/installed
	$(BIN)/skconn benchmark

test: .venv/installed
	$(BIN)/pytest -n auto --dist worksteal

# The common tests, but for the baselines' networks, with the oldest supported scikit-learn ahead of the installed one.
test-oldest: .venv/installed .venv/scikit-learn-$(OLDEST)
	PYTHONPATH=$(CURDIR)/.venv/scikit-learn-$(OLDEST) $(BIN)/pytest -n auto --dist worksteal tests/common \
		-k "SignedGCN or not Classifier"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The gallery would skip a script that has not changed, even if the library has.
docs: .venv/installed
	rm -rf docs/gallery docs/generated
	$(BIN)/sphinx-build -W --quiet docs docs/_build

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/scikit-learn-%: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ scikit-learn==$*
