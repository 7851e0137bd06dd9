# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
RIVALS = $(VENV)/rivals
READERS = $(VENV)/readers
LOWEST = $(VENV)/lowest
INSTALLED_FROM = pyproject.toml hatch_build.py pipelines/tensormill/episodes/streams/json_kernel.py

.PHONY: demo test test-lowest test-queues lint docs bench

demo: $(VENV)/.has-base
	$(BIN)/tensormill demo

test: $(VENV)/.has-test
	$(BIN)/python -m compileall -q pipelines cluster
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

# The quick tests of the code that leans most on each library, at the lowest versions that pyproject.toml allows.
# That environment has no PyTorch.
QUICK_TESTS = $(addprefix tests/,$(shell grep -v '^\#' tests/lowest.txt))
test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest -n 2 --dist loadgroup $(QUICK_TESTS) -k 'not dataloader' $(ARGS)

# Real schedulers in network namespaces. This needs root, and the packages that docs/clusters.md names.
QUEUES ?= slurm sge htcondor
test-queues: $(VENV)/.has-test
	TENSORMILL_TEST_QUEUES="$(QUEUES)" $(BIN)/pytest tests/cluster/test_real_queues.py $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.has-test $(RIVALS)/.ready
	$(BIN)/pip install --quiet webdataset
	$(BIN)/python -m compileall -q pipelines cluster benchmarks
	RIVALS_PYTHON=$(abspath $(RIVALS))/bin/python $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: $(INSTALLED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: $(INSTALLED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# The tools that the benchmarks compare with are large and pin their own versions, so they are kept apart.
$(RIVALS)/.ready: $(INSTALLED_FROM)
	$(PYTHON) -m venv $(RIVALS)
	$(RIVALS)/bin/pip install --quiet --editable . daft datasets datatrove orjson polars 'tokenizers>=1'
	touch $@

# The libraries that the tests read exports with. They are kept apart, so that an export must do without tensormill.
$(READERS)/.ready: Makefile
	$(PYTHON) -m venv $(READERS)
	$(READERS)/bin/pip install --quiet datasets mlcroissant pillow webdataset
	touch $@

# Each `name>=version` of pyproject.toml becomes the constraint `name==version`. pip takes minutes to resolve those.
$(LOWEST)/.ready: $(INSTALLED_FROM)
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --system-certs --python $(LOWEST) -c $(LOWEST)/constraints.txt --editable '.[test]'
	touch $@
