# Each target sets up its own virtual environment, so a fresh machine needs only Python 3.11+.
PYTHON ?= python3
PYTEST = .venv-test/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-all bench

demo: .venv-demo/ready
	.venv-demo/bin/python vignettes/demo.py

test: .venv-test/ready
	$(PYTEST) -m "not slow"

test-all: .venv-test/ready
	$(PYTEST)

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/run.py $(PARTS)

.venv-demo/ready: EXTRAS =
.venv-bench/ready: EXTRAS = [bench]
.venv-test/ready: EXTRAS = [test]

.venv-%/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
