export CONDA ?= micromamba
JOBS ?= 2
ENV := $(CURDIR)/.env
PYTHON := $(ENV)/bin/python
export PATH := $(ENV)/bin:$(PATH)

.PHONY: env demo test lint docs wheel lowest constraints bench

env: .env/.installed

.env/.created: environment.yml
	rm -rf "$(ENV)"
	$(CONDA) env create --yes --quiet --prefix "$(ENV)" --file environment.yml
	touch $@

.env/.installed: .env/.created pyproject.toml constraints.txt
	"$(PYTHON)" -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: env
	"$(PYTHON)" tutorials/demo.py demo-output

# Each process gets one thread, or their thread pools would compete for the same cores.
test: env
	NUMBA_NUM_THREADS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 POLARS_MAX_THREADS=1 \
		"$(PYTHON)" -m pytest --numprocesses $(JOBS) --dist worksteal

lint: env
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy
	"$(ENV)/bin/lint-imports" --no-cache

docs: env
	"$(PYTHON)" -m sphinx -W --keep-going -b html docs docs/_build/html

# cyvcf2 has no wheels for a later Python.
wheel:
	bash .ci/check-install 3.14 newest

lowest:
	bash .ci/check-install 3.12 lowest

# Pins new dependencies and keeps the other pins; UPGRADE=1 moves them all.
constraints: .env/.created
	"$(PYTHON)" -m pip install --quiet uv
	"$(PYTHON)" -m uv pip compile pyproject.toml --quiet --extra dev --no-annotate $(if $(UPGRADE),--upgrade) \
		--custom-compile-command "make constraints" --output-file constraints.txt

bench: env
	"$(PYTHON)" benchmarks/run.py $(STUDIES)
