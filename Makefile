# Each target sets up its own virtual environment, so a fresh machine needs only Python 3.11+.
PYTHON ?= python3
TEST_ENV ?= .venv-test
PYTEST = $(TEST_ENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
# Warnings are errors. The source folder is the whole repository, and docs/conf.py picks from it.
SPHINX = .venv-docs/bin/python -m sphinx --quiet --fail-on-warning --conf-dir docs

.PHONY: demo test test-all docs docs-text bench

demo: .venv-demo/ready
	.venv-demo/bin/python vignettes/demo.py

test: $(TEST_ENV)/ready
	$(PYTEST) -m "not slow"

test-all: $(TEST_ENV)/ready
	$(PYTEST)

docs: .venv-docs/ready
	$(SPHINX) . build/docs/html

docs-text: .venv-docs/ready
	$(SPHINX) --define nb_execution_mode=off . build/docs-text/html

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/run.py $(PARTS)

.venv-demo/ready: EXTRAS =
.venv-bench/ready: EXTRAS = [bench]
.venv-docs/ready: EXTRAS = [docs]
.venv-test/ready: EXTRAS = [test]

.venv-%/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
