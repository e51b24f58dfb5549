# Each target does its own set-up in .venv. ARGS goes to its command: make test ARGS='-k bridge'.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := WAYSTATION_INTERPRETED=1 $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo quick test lint bench soak simulate fuzz build wheel clean
.NOTPARALLEL:

# These two need no compiler: they run the sources, unless an earlier build left compiled modules to refresh.
demo: .venv/installed $(if $(wildcard .venv/built),build)
	PYTHONDONTWRITEBYTECODE= $(BIN)/waystation demo $(ARGS)
	@test -e .venv/built || echo 'That ran interpreted. `make build` compiles the broker, which takes a few minutes and makes it faster.'

quick: .venv/tools $(if $(wildcard .venv/built),build)
	$(BIN)/python -m pytest tests/unit -m 'not slow' $(ARGS)

# Three files at a time: most tests wait for other processes. ARGS='-n 0' runs them one by one.
test: .venv/tools build
	$(BIN)/python -m pytest -n 3 --dist loadfile $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/tools build
	$(BIN)/python -m bench.compare $(ARGS)

soak: .venv/tools build
	$(BIN)/python -m bench.soak $(ARGS)

simulate: build/simulator/built
	cd build/simulator && $(CURDIR)/$(BIN)/python -m simulator $(ARGS)

fuzz: .venv/tools build
	$(BIN)/python -m fuzz $(ARGS)

build: .venv/built

# A compiled wheel in dist/, for $(PYTHON) and for machines like this one.
wheel:
	rm -rf build/lib.* build/wheel-venv
	$(PYTHON) -m venv build/wheel-venv
	WAYSTATION_INTERPRETED=0 build/wheel-venv/bin/pip wheel --disable-pip-version-check --no-deps --wheel-dir dist .

# Removes the compiled modules, which Python prefers to their sources.
clean:
	rm -rf build dist .venv/built
	find src -name '*.so' -delete

# Only what the demo needs. Its first broker writes the bytecode of the modules that it uses.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Waystation needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --no-compile setuptools
	$(INSTALL) --no-compile --no-build-isolation --editable .
	@touch $@

.venv/tools: .venv/installed
	$(BIN)/python -m compileall -qq .venv/lib || true  # as pip does: a library may hold files for a newer Python
	$(INSTALL) --editable '.[dev]'
	@rm -f .venv/built  # installing has removed the compiled modules
	@touch $@

.venv/built: .venv/installed setup.py $(shell find src -name '*.py')
	$(INSTALL) mypy
	@echo 'Compiling the hot path. This can take a few minutes.'
	@touch $@.begun  # so that a file saved meanwhile counts as newer
	$(BIN)/python setup.py --quiet build_ext --inplace
	@mv $@.begun $@

build/simulator/built: .venv/tools setup.py $(shell find src simulator -name '*.py')
	@echo 'Compiling the simulator with the broker. This can take a few minutes.'
	$(BIN)/python setup.py --quiet build_simulator
	@touch $@
