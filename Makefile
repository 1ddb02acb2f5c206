PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: demo test lint speed
demo: $(VENV)/.demo
	$(VENV)/bin/redpso demo

# The kernels are compiled first, once, and not by every worker at the same time.
test: $(VENV)/.test
	$(VENV)/bin/python -c "from redpso.agent.core.engine import warm_up; warm_up()"
	$(VENV)/bin/pytest -q -n 2 -rs $(PYTEST_ARGS)

# mypy cannot follow an editable install, so it checks a copy that is built as for a wheel.
lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	rm -rf build && $(PIP) --no-deps --target build/checked .
	PYTHONPATH=build/checked $(VENV)/bin/mypy
	PYTHONPATH=build/checked $(VENV)/bin/lint-imports

# Needs mosquitto, an idle machine, and the folder of streams that docs/results.md describes.
speed: $(VENV)/.test
	STREAMS=$(STREAMS) $(VENV)/bin/python benchmarks/daemon.py
	$(VENV)/bin/python benchmarks/formats.py
	$(VENV)/bin/python benchmarks/reading.py
	$(VENV)/bin/python benchmarks/learner.py $(STREAMS)

$(VENV)/.%: pyproject.toml | $(VENV)/bin/pip
	$(PIP) --editable ".[$*]"
	touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
