VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable

.PHONY: install demo test test-slow lint docs benchmark stack-install stack-up stack-down

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -V | grep -qF ' $(VERSION).' || { echo "lithoflow needs Python $(VERSION): make PYTHON=/path/to/python"; exit 1; }
	test -d .venv/lib/python$(VERSION) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(INSTALL) '.[dev]'
	touch $@

demo: install
	mkdir -p build
	$(BIN)/lithoflow porous pack -o build/pack.npy --shape 96,64,64 --seed 1
	$(BIN)/lithoflow porous permeability build/pack.npy --sides periodic --voxel-size 20um
	$(BIN)/lithoflow run porous/quick
	$(BIN)/lithoflow predict porous-quick build/pack.npy voxel_size=20um

test: install
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadgroup

test-slow: install stack-install
	$(BIN)/pytest -m slow tests/cluster
	$(BIN)/pytest -m slow --ignore tests/cluster  # apart, since a process keeps Ray's first token

stack-install: .stack/.installed

.stack/.installed: .venv/.installed
	@command -v micromamba >/dev/null || { echo "The stack's programs come from conda-forge: install micromamba"; exit 1; }
	test -x .stack/programs/bin/weed || micromamba create --quiet --yes --prefix $(CURDIR)/.stack/programs \
		--channel conda-forge bubblewrap postgresql seaweedfs
	$(INSTALL) '.[cluster]'
	touch $@

stack-up: stack-install
	$(BIN)/python cluster/stack.py up

stack-down: install
	$(BIN)/python cluster/stack.py down

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate_reference.py

benchmark: install
	$(INSTALL) '.[benchmark]'
	$(BIN)/python benchmarks/solver.py
