PYTHON ?= python3
BIN := .venv/bin
UV := build/uv/bin/uv
INSTALLED := .venv/.installed
RUNNABLE := .venv/.runnable
GPU ?= $(if $(shell command -v nvidia-smi),yes,no)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-all lint lock

install: $(INSTALLED)

demo: $(RUNNABLE)
	$(BIN)/kgvqa demo

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/deptry .

lock: | $(UV)
	$(UV) pip compile --quiet --universal --extra dev \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

$(INSTALLED): EXTRAS := [dev]
$(INSTALLED) $(RUNNABLE): .venv/pyvenv.cfg pyproject.toml constraints.txt | $(UV)
	UV=$(UV) GPU=$(GPU) sh install.sh --python $(BIN)/python --editable '.$(EXTRAS)'
	touch $@ $(RUNNABLE)

# uv takes the Python of .python-version from this machine, or else downloads it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear --seed .venv

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet --disable-pip-version-check uv
